"""The on-policy losses: vanilla policy gradient with a baseline, and PPO's clipped one."""

from dataclasses import replace

import torch
from torch import Tensor

from ...common.config.settings import Settings
from ...common.networks.units import RewardUnits
from ..batch import Batch
from .q_learning import Loss, Targets, mean_of_steps, of_taken_actions


def clipped_gain(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's objective, which stops paying once a probability has moved far enough."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def standardized(values: Tensor, batch: Batch) -> Tensor:
    """To mean 0 and deviation 1 over the real steps."""
    centred = values - mean_of_steps(values, batch)
    return centred / (mean_of_steps(centred**2, batch).sqrt() + 1e-8)


class PolicyLoss:
    def __init__(
        self, settings: Settings, device: torch.device, units: RewardUnits | None = None
    ) -> None:
        self._targets, self._settings = Targets(settings, device, units), settings

    def __call__(self, online: Tensor, target: Tensor | None, batch: Batch) -> Loss:
        """`online` is [T + 1, B, A + 1]: logits, then the baseline. There is no target network."""
        log_policy, baseline = online[..., :-1].log_softmax(-1), online[..., -1]
        returns = self._targets(baseline, batch)
        fit = self._targets.fit(baseline[:-1], returns, batch)
        advantage = standardized(returns - baseline[:-1].detach(), batch)
        # Where the weights that acted are these, the ratio is 1 and its gradient that of log π.
        # Elsewhere it corrects for the updates since: a window may have begun before the last.
        change = of_taken_actions(log_policy, batch) - batch.log_prob
        ratio = torch.where(batch.valid, change, 0).exp()
        if self._settings.algorithm == "ppo":
            gain = clipped_gain(ratio, advantage, self._settings.ppo_clip)
        else:
            gain = ratio * advantage
        entropy = -(log_policy.exp() * log_policy)[:-1].sum(-1)
        objective = mean_of_steps(gain + self._settings.entropy_bonus * entropy, batch)
        return replace(fit, value=fit.value - objective)
