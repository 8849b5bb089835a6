"""The on-policy losses: vanilla policy gradient with a baseline, and PPO's clipped one."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ...common.networks.heads.base import HeadOutput, of_actions
from ..batch import Batch
from .base import Loss, LossOutput, mean_of_steps


def standardized(values: Tensor, batch: Batch) -> Tensor:
    """The values with mean 0 and deviation 1 over the steps that are not padding."""
    centred = values - mean_of_steps(values, batch)
    return centred / (mean_of_steps(centred**2, batch).sqrt() + 1e-8)


class PolicyGradientLoss(Loss):
    """The policy gradient with an entropy bonus, plus the fit of its baseline to the returns."""

    needs_target = False

    def __call__(self, online: HeadOutput, target: HeadOutput | None, batch: Batch) -> LossOutput:
        log_policy, baseline = online.action_values.log_softmax(-1), online.extras["baseline"]
        returns = torch.where(batch.valid, self.returns(baseline, batch), 0)
        values = baseline[:-1]
        critic = self.fit(values, returns, huber_loss(values, returns, reduction="none"), batch)
        advantage = standardized(returns - values.detach(), batch)
        # Where the weights that acted are these, the ratio is 1 and its gradient that of log π.
        # Elsewhere it corrects for the updates since: a window may have begun before the last.
        change = of_actions(log_policy, batch.actions) - batch.extras["log_prob"]
        gain = mean_of_steps(self.gain(torch.where(batch.valid, change, 0).exp(), advantage), batch)
        entropy = mean_of_steps(-(log_policy.exp() * log_policy)[:-1].sum(-1), batch)
        loss = critic.loss - gain - self.settings.entropy_bonus * entropy
        metrics = critic.metrics | {"policy_loss": -gain, "entropy": entropy}
        return LossOutput(loss, critic.priorities, metrics)

    def gain(self, ratio: Tensor, advantage: Tensor) -> Tensor:
        return ratio * advantage


class PpoLoss(PolicyGradientLoss):
    """PPO's clipped objective, which stops paying once a probability has moved far enough."""

    def gain(self, ratio: Tensor, advantage: Tensor) -> Tensor:
        clip = self.settings.ppo_clip
        return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
