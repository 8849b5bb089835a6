"""The loss of double Q-learning."""

import torch
from torch import Tensor

from ...common.networks.heads.base import HeadOutput, of_actions
from ..batch import Batch
from .base import Loss, LossOutput
from .returns import double_q_values

LARGEST_GAP = 0.3  # that advantage learning widens; past it, noise no longer swaps two actions


def _shared(values: Tensor, targets: Tensor, parts: int) -> Tensor:
    """Targets [T, B] that make an action's value the mean of its parts' (Seyde et al., 2023)."""
    errors: Tensor = (targets - values).unflatten(1, (-1, parts))
    return values + errors.mean(-1, keepdim=True).expand_as(errors).flatten(1)


class QLoss(Loss):
    """Fits the value of each action taken to its target, by the head's own measure of distance."""

    def __call__(self, online: HeadOutput, target: HeadOutput | None, batch: Batch) -> LossOutput:
        assert target is not None
        q, actions = online.action_values, batch.actions
        targets = torch.where(batch.valid, self.targets(q, target.action_values, batch), 0)
        values = of_actions(q, actions)
        if self.head.parts > 1:
            targets = _shared(values.detach(), targets, self.head.parts)
        return self.fit(values, targets, self.head.losses(online, actions, targets), batch)

    def targets(self, online: Tensor, target: Tensor, batch: Batch) -> Tensor:
        """The targets [T, B], from both networks' Q-values [T + 1, B, A]."""
        chooser = online if self.settings.double_q else target
        returns = self.returns(double_q_values(chooser, target), batch)
        if not self.settings.advantage_learning:
            return returns
        gaps = target[:-1].amax(-1) - of_actions(target, batch.actions)
        return returns - self.settings.advantage_learning * gaps.clamp(max=LARGEST_GAP)
