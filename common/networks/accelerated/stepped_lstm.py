"""A wide LSTM written out step by step, which is faster on the CPU than the built-in one.

That one rearranges its weights for every call, and its backward pass adds to both weight gradients
at every step. Here each of those is one product over all steps.
"""

from typing import Any

import torch
from torch import Tensor

from .packed import multiplier


def _tanh_(x: Tensor) -> Tensor:
    """torch's own takes five times as long as its sigmoid."""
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
    """(drives [T, B, 4 H], weight [4 H, H], state [B, 2 H]) -> (outputs [T, B, H], state).

    A drive is what the input and the biases add to the gates.
    """

    @staticmethod
    def forward(context: Any, drives: Tensor, weight: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        first, cell = state.chunk(2, -1)
        outputs = drives.new_empty(len(drives) + 1, *cell.shape)
        outputs[0], context.steps, recur = first, [], multiplier(weight, len(state))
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
        of_gates, recur = torch.empty(of_drives.shape[1:]), multiplier(weight.T, len(of_state))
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
