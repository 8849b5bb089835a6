"""The interface of a loss, and the multi-step targets that every loss fits values to."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...common.config.learning import LearningSettings
from ...common.networks.heads.base import Head, HeadOutput
from ...common.networks.units import RewardUnits
from ...common.networks.value_scale import rescale, true_values, unscale
from ..batch import Batch
from .returns import multistep_returns, window_priorities


class LossOutput(NamedTuple):
    """What a loss makes of a batch."""

    loss: Tensor  # to minimise
    priorities: Tensor  # [B]
    metrics: dict[str, Tensor]  # single numbers, which are logged under these names


def mean_of_steps(values: Tensor, batch: Batch) -> Tensor:
    """The mean of [T, B] values over the steps that are not padding."""
    return torch.where(batch.valid, values, 0).sum() / batch.valid.sum()


class Loss:
    """A loss on a batch of windows. So that a CUDA graph can hold it, it never calls `.item()`."""

    needs_target = True  # whether it reads a target network

    def __init__(self, settings: LearningSettings, head: Head, units: RewardUnits | None) -> None:
        self.settings, self.head, self._units = settings, head, units

    def __call__(self, online: HeadOutput, target: HeadOutput | None, batch: Batch) -> LossOutput:
        """The loss of the two networks' outputs along the batch's T + 1 rows."""
        raise NotImplementedError

    def gammas(self, batch: Batch) -> Tensor:
        """The discount of each column. [B]."""
        return self.head.gammas.repeat(len(batch.weight) // self.head.columns)

    @torch.no_grad()
    def returns(self, values: Tensor, batch: Batch) -> Tensor:
        """The returns [T, B] from the rows' values [T + 1, B], both in the network's own scale."""
        settings, rescaled = self.settings, self.settings.rewards == "rescaled"
        n_step, gamma = settings.returns == "n-step", self.gammas(batch)
        returns = multistep_returns(
            self._rewards(batch, gamma),
            ~batch.terminated * gamma,
            unscale(values) if rescaled else values,
            batch.valid,
            gamma * (1 if n_step else settings.td_lambda),
            settings.n_step if n_step else len(batch.valid),
        )
        return (rescale(returns) if rescaled else returns).float()

    def fit(self, values: Tensor, targets: Tensor, losses: Tensor, batch: Batch) -> LossOutput:
        """The weighted mean of the `losses` between `values` and `targets`. All are [T, B]."""
        errors = torch.where(batch.valid, targets - values.detach(), 0)
        if (expectile := self.settings.expectile) != 0.5:
            losses = losses * torch.where(errors > 0, 2 * expectile, 2 - 2 * expectile)
        loss = mean_of_steps(losses * batch.weight, batch)
        first = slice(None), slice(None, None, self.head.columns)  # the columns of --gamma
        given = values.detach()[first], batch.t[first], self.head.gammas[0]
        in_rewards = torch.where(
            batch.valid[first], true_values(*given, self.settings, self._units), 0
        )
        metrics = {"td_loss": loss, "q_mean": in_rewards.sum() / batch.valid[first].sum()}
        return LossOutput(loss, window_priorities(errors, batch.valid), metrics)

    def _rewards(self, batch: Batch, gamma: Tensor) -> Tensor:
        settings, rewards, units = self.settings, batch.trace.prev_reward[1:], self._units
        scale, bonus = settings.reward_scale, batch.extras.get("bonus", 0)
        if settings.rewards == "clipped":
            return (scale * rewards).clamp(-1, 1) + scale * bonus
        if units is None:
            return scale * rewards + scale * bonus
        rewards = torch.where(batch.valid, rewards - units.offset_at(batch.t) + bonus, 0)
        rewards = rewards - batch.terminated * gamma * units.offsets_from(batch.t + 1, gamma)
        units.complete(rewards)
        return scale * units.gain * rewards
