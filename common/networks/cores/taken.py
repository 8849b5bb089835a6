"""The memory of which actions an episode has taken."""

import torch
from torch import Tensor

from ..actions import ActionParts
from .base import Core, Packing
from .linear import running_sums


class TakenActions(Core):
    """Another core, whose outputs and state are followed by a 1 for each action taken so far.

    The head weighs that 1 alike for all actions, so "do not try that again" is learned only once.
    """

    def __init__(self, core: Core, actions: ActionParts) -> None:
        self._size = actions.count * actions.width
        super().__init__(core.state_size + self._size, core.output_size)
        self.core, self.actions = core, actions
        self.stored_as, self.needs_fp32 = core.stored_as, core.needs_fp32

    def initial_state(self) -> Tensor:
        return torch.cat([self.core.initial_state(), self.zero_state[: self._size]])

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        inner, before = state.split([self.core.state_size, self._size], 1)
        outputs, after = self.core(inputs, prev_action, inner)
        taken = (before.detach() + self.actions.one_hot(prev_action).float().cumsum(0)).clamp(max=1)
        return torch.cat([outputs, taken], -1), torch.cat([after, taken[-1]], 1)

    def packed(
        self, inputs: Tensor, prev_action: Tensor, state: Tensor, packing: Packing
    ) -> Tensor:
        inner, before = state.split([self.core.state_size, self._size], 1)
        counts = running_sums(self.actions.one_hot(prev_action).float(), before.detach(), packing)
        outputs = self.core.packed(inputs, prev_action, inner, packing)
        return torch.cat([outputs, counts.clamp(max=1)], -1)
