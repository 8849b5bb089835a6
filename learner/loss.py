"""The double-Q loss of a batch of windows."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ..common.settings import Settings
from .batch import Batch
from .returns import (
    double_q_values,
    multistep_returns,
    rescale,
    trace_weights,
    unscale,
    window_priorities,
)


@dataclass(frozen=True, slots=True)
class Loss:
    value: Tensor
    mean_q: Tensor
    priorities: Tensor  # [B]


class QLoss:
    def __init__(self, settings: Settings, device: torch.device) -> None:
        self._gamma, self._clipped = settings.gamma, settings.rewards == "clipped"
        length = settings.trace_length
        if settings.returns == "lambda":
            weights = trace_weights(length, settings.gamma * settings.td_lambda, length)
        else:
            weights = trace_weights(length, settings.gamma, settings.n_step)
        self._weights = weights.to(device)

    def __call__(self, online: Tensor, target: Tensor, batch: Batch) -> Loss:
        """`online` and `target` are the networks' Q-values, [T + 1, B, A]."""
        actions = torch.where(batch.valid, batch.trace.prev_action[1:], 0)
        taken = online[:-1].gather(-1, actions[..., None]).squeeze(-1)
        errors = torch.where(batch.valid, self.targets(online, target, batch) - taken, 0)
        losses = huber_loss(errors, torch.zeros_like(errors), reduction="none")
        steps = batch.valid.sum()
        return Loss(
            value=(losses * batch.weight).sum() / steps,
            mean_q=torch.where(batch.valid, taken.detach(), 0).sum() / steps,
            priorities=window_priorities(errors.detach(), batch.valid),
        )

    @torch.no_grad()
    def targets(self, online: Tensor, target: Tensor, batch: Batch) -> Tensor:
        """[T, B]."""
        rewards, values = batch.trace.prev_reward[1:], double_q_values(online, target)
        if self._clipped:
            rewards = rewards.clamp(-1, 1)
        else:
            values = unscale(values)
        discounts, length = ~batch.terminated * self._gamma, len(rewards)
        weights = self._weights[:length, :length]
        returns = multistep_returns(rewards, discounts, values, batch.valid, weights)
        return (returns if self._clipped else rescale(returns)).float()
