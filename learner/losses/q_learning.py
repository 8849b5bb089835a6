"""The Q-learning loss of a batch of windows, and the targets that it shares with a baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ...common.config.settings import Settings
from ...common.networks.heads.hl_gauss import Histogram
from ...common.networks.units import RewardUnits
from ...common.networks.value_scale import rescale, true_values, unscale
from ..batch import Batch
from .returns import double_q_values, multistep_returns, trace_weights, window_priorities

LARGEST_GAP = 0.3  # that advantage learning widens; past it, noise no longer swaps two actions


@dataclass(frozen=True, slots=True)
class Loss:
    value: Tensor
    td_loss: Tensor  # the part of it that fits values to their targets
    mean_q: Tensor
    priorities: Tensor  # [B]


def of_taken_actions(values: Tensor, batch: Batch) -> Tensor:
    """[T + 1, B, A, ...] -> [T, B, ...]."""
    actions = torch.where(batch.valid, batch.trace.prev_action[1:], 0)
    index = actions.view(*actions.shape, *(values.dim() - 2) * [1])
    return values[:-1].take_along_dim(index, 2).squeeze(2)


def mean_of_steps(values: Tensor, batch: Batch) -> Tensor:
    return torch.where(batch.valid, values, 0).sum() / batch.valid.sum()


class Targets:
    """Multi-step returns in the network's own scale, and the fit of its values to them."""

    def __init__(self, settings: Settings, device: torch.device, units: RewardUnits | None) -> None:
        self._settings, self._units, length = settings, units, settings.trace_length
        if settings.returns == "lambda":
            weights = trace_weights(length, settings.gamma * settings.td_lambda, length)
        else:
            weights = trace_weights(length, settings.gamma, settings.n_step)
        self._weights = weights.to(device)

    @torch.no_grad()
    def __call__(self, values: Tensor, batch: Batch) -> Tensor:
        """From the values of the rows. [T + 1, B] -> [T, B]."""
        rescaled, length = self._settings.rewards == "rescaled", len(batch.valid)
        returns = multistep_returns(
            self._rewards(batch),
            ~batch.terminated * self._settings.gamma,
            unscale(values) if rescaled else values,
            batch.valid,
            self._weights[:length, :length],
        )
        return (rescale(returns) if rescaled else returns).float()

    def fit(
        self, predicted: Tensor, targets: Tensor, batch: Batch, losses: Tensor | None = None
    ) -> Loss:
        """The mean of `losses`, which are Huber's by default, over the real steps. All [T, B]."""
        errors = torch.where(batch.valid, targets - predicted, 0)
        if losses is None:
            losses = huber_loss(errors, torch.zeros_like(errors), reduction="none")
        if (expectile := self._settings.expectile) != 0.5:
            losses = losses * torch.where(errors > 0, 2 * expectile, 2 - 2 * expectile)
        value = mean_of_steps(losses * batch.weight, batch)
        values = true_values(predicted.detach(), batch.t, self._settings, self._units)
        return Loss(
            value=value,
            td_loss=value.detach(),
            mean_q=mean_of_steps(values, batch),
            priorities=window_priorities(errors.detach(), batch.valid),
        )

    def _rewards(self, batch: Batch) -> Tensor:
        settings, rewards, units = self._settings, batch.trace.prev_reward[1:], self._units
        scale = settings.reward_scale
        if settings.rewards == "clipped":
            return (scale * rewards).clamp(-1, 1) + scale * batch.bonus
        if units is None:
            return scale * rewards + scale * batch.bonus
        rewards = torch.where(batch.valid, rewards - units.wage_at(batch.t) + batch.bonus, 0)
        rewards = rewards - batch.terminated * settings.gamma * units.wages_from(batch.t + 1)
        units.complete(rewards)
        return scale * units.gain * rewards


class QLoss:
    def __init__(
        self, settings: Settings, device: torch.device, units: RewardUnits | None = None
    ) -> None:
        self._targets, self._double = Targets(settings, device, units), settings.double_q
        self._gap_share = settings.advantage_learning
        self._histogram = Histogram(settings.gamma).to(device) if settings.hl_gauss else None

    def __call__(self, online: Tensor, target: Tensor | None, batch: Batch) -> Loss:
        """`online` and `target` are the networks' outputs along the batch, [T + 1, B, ...]."""
        assert target is not None
        actions = target.shape[-1]
        q = online[..., :actions]
        targets, losses = self.targets(q, target, batch), None
        if self._histogram:
            logits = of_taken_actions(online[..., actions:].unflatten(-1, (actions, -1)), batch)
            shares = self._histogram.about(torch.where(batch.valid, targets, 0))
            losses = -(shares * logits.log_softmax(-1)).sum(-1)
        return self._targets.fit(of_taken_actions(q, batch), targets, batch, losses)

    def targets(self, online: Tensor, target: Tensor, batch: Batch) -> Tensor:
        """[T, B]. Advantage learning lowers those of worse actions, so that noise swaps fewer."""
        returns = self._targets(double_q_values(online if self._double else target, target), batch)
        if not self._gap_share:
            return returns
        gaps = target[:-1].amax(-1) - of_taken_actions(target, batch)
        return returns - self._gap_share * gaps.clamp(max=LARGEST_GAP)
