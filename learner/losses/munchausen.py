"""Munchausen Q-learning (Vieillard, Pietquin and Geist, 2020)."""

from torch import Tensor

from ...common.networks.heads.base import of_actions
from ..batch import Batch
from .q_learning import QLoss


class MunchausenLoss(QLoss):
    """A Q-learning loss whose rewards gain the log-probability of their action.

    The policy is the softmax of the target network's values, and returns bootstrap from its soft
    value. Only a return's first step gets the bonus, since the later ones may be exploration.
    """

    def targets(self, online: Tensor, target: Tensor, batch: Batch) -> Tensor:
        settings, temperature = self.settings, self.settings.munchausen_temperature
        soft_values = temperature * (target / temperature).logsumexp(-1)
        scaled_log_prob = of_actions(target, batch.actions) - soft_values[:-1]
        bonus = settings.munchausen_scale * scaled_log_prob.clamp(min=-settings.munchausen_clip)
        return self.returns(soft_values, batch) + bonus
