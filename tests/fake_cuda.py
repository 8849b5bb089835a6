"""A stand-in for a GPU whose tensors say that they are on cuda:0, and hold no numbers.

It finds a tensor left on the CPU, a wait for the device and a shape that depends on data. It sees
neither cuDNN nor streams, and it uses private names of the pinned torch.
"""

from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.optim.optimizer import _foreach_supported_types
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from drqn.common.networks.network import Network

CUDA, aten = torch.device("cuda", 0), torch.ops.aten


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _uses(root):
    """How many gradients each node of a graph waits for."""
    uses, unvisited = Counter(), [root]
    while unvisited:
        for node, _ in unvisited.pop().next_functions:
            if node is not None:
                uses[node] += 1
                unvisited += [node] * (uses[node] == 1)
    return uses


@torch.no_grad()
def _backward(loss):
    """torch's own engine would ask the driver for its streams."""
    uses, arrived, ready = _uses(loss.grad_fn), defaultdict(dict), [loss.grad_fn]
    arrived[loss.grad_fn][0] = torch.ones_like(loss)
    while ready:
        node = ready.pop()
        given = arrived.pop(node, {})
        if hasattr(node, "variable"):
            node.variable.grad = torch.empty_like(node.variable).copy_(given[0])
            continue
        backward = node if callable(node) else node.apply  # that of an autograd.Function
        made = backward(*map(given.get, range(len(node._input_metadata))))
        made = made if isinstance(made, tuple) else (made,)
        for (earlier, slot), gradient in zip(node.next_functions, made, strict=True):
            if earlier is None:
                continue
            if gradient is not None:
                like = earlier._input_metadata[slot]
                fitted = gradient.sum_to_size(like.shape).to(like.dtype)
                arrived[earlier][slot] = arrived[earlier].get(slot, 0) + fitted
            uses[earlier] -= 1
            ready += [earlier] * (not uses[earlier])


@contextmanager
def fake_cuda(capability):
    mode, build = FakeTensorMode(allow_non_fake_inputs=True), Network.__init__

    def build_with_numbers(network, *arguments):
        with unset_fake_temporarily():
            build(network, *arguments)

    def move(network, *arguments, **keywords):
        with mode:
            return torch.nn.Module.to(network, *arguments, **keywords)

    with ExitStack() as stack:
        for patch in [
            (Network, "__init__", build_with_numbers),
            (Network, "to", move),
            (torch.Tensor, "backward", _backward),
            (torch.cuda, "get_device_capability", lambda *_: capability),
            (torch.cuda, "is_bf16_supported", lambda *_: True),
            (torch.cuda.amp.common, "amp_definitely_not_available", lambda: False),
        ]:
            stack.enter_context(mock.patch.object(*patch))
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))  # it needs a real handle
        _foreach_supported_types.append(FakeTensor)
        stack.callback(_foreach_supported_types.pop)
        yield stack.enter_context(mode)


def _gru_cell(from_input, from_hidden, state, *biases):
    return torch.empty_like(state), state.new_empty(len(state), 5 * state.shape[1])


def _gru_cell_backward(gradient, workspace, has_bias):
    gates = [gradient.new_empty(len(gradient), 3 * gradient.shape[1]) for _ in range(2)]
    return *gates, torch.empty_like(gradient), *(g.sum(0) if has_bias else None for g in gates)


def _fused_adam(weights, gradients, first, second, _, steps, *, lr, **__):
    """What the CUDA kernel demands of its arguments."""
    assert {t.dtype for t in (*weights, *gradients, *first, *second, *steps, lr)} == {torch.float32}
    for alike in zip(weights, gradients, first, second, strict=True):
        strides = {tuple(t.stride(d) for d in range(t.dim()) if t.shape[d] > 1) for t in alike}
        assert len(strides) == 1


WITHOUT_FAKE_KERNELS = {
    aten._fused_adam_.tensor_lr: _fused_adam,
    aten._thnn_fused_gru_cell.default: _gru_cell,
    aten._thnn_fused_gru_cell_backward.default: _gru_cell_backward,
}


class OnlyOnDevice(TorchDispatchMode):
    """Refuses any operation that touches the host. FakeTensor itself refuses those that wait."""

    def __init__(self):
        super().__init__()
        self.dtypes = defaultdict(set)  # of the results, by operation

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = WITHOUT_FAKE_KERNELS.get(func, func)(*args, **(kwargs or {}))
        if func.namespace != "prim":
            assert func.overloadpacket is not aten.lift_fresh, "torch.tensor() touches the host"
            for tensor in tensors_in((args, kwargs, result)):
                assert tensor.device == CUDA, f"{func} touches the host"
            self.dtypes[func.overloadpacket.__name__] |= {t.dtype for t in tensors_in(result)}
        return result
