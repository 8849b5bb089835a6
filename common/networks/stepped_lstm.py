"""An LSTM written out step by step, for the cases where that is faster on the CPU.

oneDNN's backward pass adds to both weight gradients at every time step. Once these outgrow the
cache, it is much faster to make each of them with one product over all steps.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class _SharedGradient(torch.autograd.Function):
    """Passes `gates` through, and gives `weight` the gradient of adding `hidden[t] @ weight.T`."""

    @staticmethod
    def forward(context: Any, gates: Tensor, weight: Tensor, hidden: list[Tensor]) -> Tensor:
        context.hidden = hidden  # filled as the steps are taken
        return gates.view_as(gates)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (gradient,) = gradients
        return gradient, gradient.flatten(0, 1).T @ torch.cat(context.hidden), None


def unroll_by_steps(rnn: nn.LSTM, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """The same as `rnn`. (inputs [T, B, H], state [B, 2 H]) -> (outputs, state)."""
    from_input, from_hidden, bias, other_bias = (p.to(inputs.dtype) for p in rnn.parameters())
    hidden, cell = state.chunk(2, -1)
    hidden, earlier, outputs = hidden.to(inputs.dtype), list[Tensor](), []
    driven = linear(inputs, from_input, bias + other_bias)
    for drive in _SharedGradient.apply(driven, from_hidden, earlier):
        earlier.append(hidden.detach())
        gates = torch.addmm(drive, hidden, from_hidden.detach().T).float()
        admit, keep, candidate, reveal = gates.chunk(4, -1)
        cell = torch.addcmul(keep.sigmoid() * cell, admit.sigmoid(), candidate.tanh())
        hidden = (reveal.sigmoid() * cell.tanh()).to(inputs.dtype)
        outputs.append(hidden)
    return torch.stack(outputs), torch.cat([hidden.float(), cell], -1)
