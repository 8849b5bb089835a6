"""An LSTM written out step by step, which is faster on the CPU than the built-in one.

That one rearranges its weights for every call, and its backward pass adds to both weight gradients
at every step. Here each of those is one product over all steps.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from ..cores.recurrent import Lstm

WIDE = 512  # units, below which the built-in LSTM is the faster one for several steps

Product = Callable[[Tensor], Tensor]


def _packed(weight: Tensor, rows: int) -> Product:
    """A product with weights that are laid out once, and not by oneDNN at every call."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.bfloat16(), packed, None, "none", [], "")


@cache
def can_pack() -> bool:
    """Whether torch's private operators for this are there, and get a small product right."""
    x = torch.arange(4, dtype=torch.bfloat16).view(2, 2)
    try:
        return torch.equal(_packed(x, 2)(x), linear(x, x))
    except (AttributeError, RuntimeError, TypeError):
        return False


def _multiplier(weight: Tensor, rows: int) -> Product:
    """The function x [rows, I] -> x @ weight.T."""
    if weight.dtype == torch.bfloat16 and can_pack():
        return _packed(weight, rows)
    return lambda x: linear(x.to(weight.dtype), weight)


def _tanh_(x: Tensor) -> Tensor:
    """The tanh in place, by way of the sigmoid, which torch computes five times as fast."""
    return x.mul_(2).sigmoid_().mul_(2).sub_(1)


def step(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Opens `gates` [B, 4 H] in place. -> (output, cell, tanh of the cell), all in fp32."""
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, -1)
    candidate.mul_(2)
    gates.sigmoid_()
    cell = (forget_gate * cell).addcmul_(input_gate, candidate.mul_(2).sub_(1))
    squashed = _tanh_(cell.clone())
    return output_gate * squashed, cell, squashed


class Recurrence(torch.autograd.Function):
    """The LSTM's recurrence, with its gradient. A drive is what the input adds to the gates.

    (drives [T, B, 4 H], weight [4 H, H], state [B, 2 H]) -> (outputs [T, B, H], state).
    """

    @staticmethod
    def forward(context: Any, drives: Tensor, weight: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        first, cell = state.chunk(2, -1)
        outputs = drives.new_empty(len(drives) + 1, *cell.shape)
        outputs[0], context.steps = first, []
        recur = _multiplier(weight, len(state)) if len(drives) > 1 else lambda x: x @ weight.T
        for drive, before, after in zip(drives, outputs, outputs[1:], strict=False):
            gates = recur(before).add_(drive).float()
            output, next_cell, squashed = step(gates, cell)
            after.copy_(output)
            if any(context.needs_input_grad):
                context.steps.append((gates, cell, squashed))
            cell = next_cell
        context.save_for_backward(weight, outputs)
        return outputs[1:], torch.cat([outputs[-1].float(), cell], -1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        (weight, outputs), (of_outputs, of_state) = context.saved_tensors, gradients
        of_output, of_cell = of_state.chunk(2, -1)
        of_drives = of_outputs.new_empty(*of_outputs.shape[:2], len(weight))
        of_gates, recur = torch.empty(of_drives.shape[1:]), _multiplier(weight.T, len(of_state))
        of_input_gate, of_forget_gate, of_candidate, of_output_gate = of_gates.chunk(4, -1)
        through_tanh = torch.ops.aten.tanh_backward
        for t in reversed(range(len(of_drives))):
            gates, cell, squashed = context.steps[t]
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, -1)
            of_output = of_output.float() + of_outputs[t].float()
            of_cell = through_tanh(of_output * output_gate, squashed).add_(of_cell)
            torch.mul(of_cell, candidate, out=of_input_gate)
            torch.mul(of_cell, cell, out=of_forget_gate)
            torch.mul(of_output, squashed, out=of_output_gate)
            torch.ops.aten.sigmoid_backward.grad_input(of_gates, gates, grad_input=of_gates)
            through_tanh.grad_input(of_cell * input_gate, candidate, grad_input=of_candidate)
            of_output, of_cell = recur(of_drives[t].copy_(of_gates)), of_cell.mul_(forget_gate)
        of_weight = of_drives.flatten(0, 1).T @ outputs[:-1].flatten(0, 1)
        return of_drives, of_weight, torch.cat([of_output.float(), of_cell], -1)


class SteppedLstm(Lstm):
    """An LSTM core that takes this way for a single step, and for any number if it is wide."""

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if len(inputs) > 1 and self.output_size < WIDE:
            return super().forward(inputs, prev_action, state)
        from_input, from_hidden, bias, other_bias = self.rnn.parameters()
        drives = linear(inputs, from_input, bias + other_bias)
        outputs, after = Recurrence.apply(drives, from_hidden.to(drives.dtype), state)
        return outputs, after
