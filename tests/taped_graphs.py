"""A stand-in for CUDA graphs, with real numbers on the CPU.

It replays the recorded operations without their Python, and so finds whatever a capture freezes.
It sees no streams, pinned memory or cuDNN, and it uses private names of the pinned torch.
"""

from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from fake_cuda import tensors_in
from torch.optim.adadelta import Adadelta, adadelta
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from drqn.learner import optimizers


def _alias(tensor):
    """Another tensor on the present memory, which does not follow a later `.data = …`."""
    place = tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    alias = torch.empty(0, dtype=tensor.dtype).set_(*place)
    torch._C._set_conj(alias, tensor.is_conj())  # these two are flags, and not in the memory
    torch._C._set_neg(alias, tensor.is_neg())
    return alias


class Tape(TorchDispatchMode):
    """As a CUDAGraph: a capture changes nothing, and a replay uses the same memory and scalars."""

    is_capturing = False

    def __init__(self):
        super().__init__()
        self._steps, self._overwritten = [], {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.ops.aten._local_scalar_dense.default:
            _synchronize()
        if func.namespace == "profiler" or func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        for place, argument in enumerate(func._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                written = args[place] if place < len(args) else kwargs.get(argument.name)
                for storage in (tensor.untyped_storage() for tensor in tensors_in(written)):
                    if storage._cdata not in self._overwritten:
                        self._overwritten[storage._cdata] = storage, storage.clone()
        result = func(*args, **kwargs)
        self._steps.append((func, *tree_map_only(torch.Tensor, _alias, (args, kwargs, result))))
        return result

    @contextmanager
    def capturing(self, *_, **__):
        try:
            with self, mock.patch.object(Tape, "is_capturing", True):
                yield
        finally:
            for storage, before in self._overwritten.values():
                storage.copy_(before)

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, result in self._steps:
            for kept, new in zip(
                tensors_in(result), tensors_in(func(*args, **kwargs)), strict=True
            ):
                if kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


def _synchronize():
    if Tape.is_capturing:
        raise RuntimeError("a capture cannot wait for the device")


def _capturable_adadelta(*arguments, **keywords):
    """The branch for a GPU, which torch denies a CPU."""
    return Adadelta(*arguments, **keywords | {"capturable": True, "foreach": True})


@contextmanager
def taped_graphs():
    """Tensors deny being on the CPU, so the networks take the branches that a GPU takes."""
    to, empty, lstm = torch.Tensor.to, torch.empty, torch.nn.LSTM.forward

    def copying(tensor, *arguments, **keywords):  # between devices, `to` always copies
        return to(
            tensor, *arguments, **keywords | ({"copy": True} if "non_blocking" in keywords else {})
        )

    def plain_lstm(*arguments):  # oneDNN's hides state in a workspace
        with torch.backends.mkldnn.flags(False, allow_tf32=None, fp32_precision=None):
            return lstm(*arguments)

    idle = "Stream current_stream graph_pool_handle get_sync_debug_mode set_sync_debug_mode"
    with (
        mock.patch.object(optimizers, "Adadelta", _capturable_adadelta),
        mock.patch.dict(
            adadelta.__wrapped__.__globals__, _get_capturable_supported_devices=lambda **_: ["cpu"]
        ),
        mock.patch.multiple(
            torch.cuda,
            CUDAGraph=Tape,
            graph=Tape.capturing,
            synchronize=_synchronize,
            stream=lambda _: nullcontext(),
            **{name: mock.Mock() for name in idle.split()},
        ),
        mock.patch.multiple(torch.Tensor, is_cpu=False, to=copying, pin_memory=lambda t: t),
        mock.patch.object(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k)),
        mock.patch.object(torch.nn.LSTM, "forward", plain_lstm),
    ):
        yield
