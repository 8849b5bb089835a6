"""The optimisers, and the learning rate's schedules over episodes."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import SGD, Adadelta, Adam, Optimizer
from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts, LRScheduler, StepLR

from ..common.settings import Settings

ADADELTA_DECAY = 0.95  # the DRQN paper's


def make_optimizer(parameters: Iterable[Tensor], rate: Tensor, settings: Settings) -> Optimizer:
    """The rate is a tensor, so that a CUDA graph sees it change."""
    if settings.optimizer == "adadelta":
        return Adadelta(parameters, rate, ADADELTA_DECAY, capturable=rate.is_cuda)
    return Adam(parameters, rate, eps=settings.adam_epsilon, fused=True, capturable=rate.is_cuda)


class LearningRate:
    """A function of the episodes finished, so a checkpoint needs nothing of it."""

    def __init__(self, settings: Settings) -> None:
        self.value, self._episodes = settings.learning_rate, 0
        stand_in = SGD([torch.zeros(0)], self.value)
        period, factor = settings.lr_period, settings.lr_factor
        self._scheduler: LRScheduler | None = None
        if settings.lr_schedule == "step":
            self._scheduler = StepLR(stand_in, period, factor)
        elif settings.lr_schedule == "cosine":
            lowest = factor * self.value
            self._scheduler = CosineAnnealingWarmRestarts(stand_in, period, eta_min=lowest)
        stand_in.step()  # or the scheduler warns that it was called first

    def advance_to(self, episodes: int) -> None:
        while self._scheduler and self._episodes < episodes:
            self._scheduler.step()
            self._episodes += 1
            self.value = float(self._scheduler.get_last_lr()[0])
