"""The optimisers, and the learning rate's schedules."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adadelta, Adam, Optimizer

from ..common.config.learning import OptimizerSettings
from .muon import Muon

ADADELTA_DECAY = 0.95  # the DRQN paper's

Weights = Mapping[str, Tensor]


def make_optimizer(weights: Weights, settings: OptimizerSettings, rate: Tensor) -> Optimizer:
    """The run's optimiser. `rate` is set in place, so that a CUDA graph sees it change."""
    gpu = rate.is_cuda
    of_adam: dict[str, Any] = {"eps": settings.adam_epsilon, "fused": True, "capturable": gpu}
    optimizer: Optimizer
    if settings.optimizer == "adam":
        optimizer = Adam(weights.values(), **of_adam)
    elif settings.optimizer == "muon":
        optimizer = Muon(weights, **of_adam)
    else:
        optimizer = Adadelta(weights.values(), rho=ADADELTA_DECAY, foreach=gpu, capturable=gpu)
    optimizer.param_groups[0]["lr"] = rate
    return optimizer


def optimizer_state(optimizer: Optimizer, weights: Weights) -> dict[str, Tensor]:
    """An optimiser's tensors, each named by its weight and its kind."""
    states = ((name, optimizer.state.get(weight, {})) for name, weight in weights.items())
    return {f"{name}/{kind}": value for name, state in states for kind, value in state.items()}


def restore_optimizer(optimizer: Optimizer, weights: Weights, saved: Weights) -> None:
    """Loads an `optimizer_state`. Moments take their weight's layout, as fused kernels need."""
    for key, value in saved.items():
        name, _, kind = key.rpartition("/")
        weight = weights[name]
        room = weight.new_empty(()) if kind == "step" else torch.empty_like(weight)
        optimizer.state[weight][kind] = room.copy_(value)


def learning_rate(settings: OptimizerSettings, share_of_run: float, episodes: int) -> float:
    """The scheduled rate. `step` is StepLR, and `cosine` CosineAnnealingWarmRestarts."""
    periods, phase = divmod(episodes, settings.lr_period)
    share = 1.0
    if settings.lr_schedule == "linear":
        share -= (1 - settings.lr_factor) * min(1, share_of_run)
    elif settings.lr_schedule == "step":
        share = settings.lr_factor**periods
    elif settings.lr_schedule == "cosine":
        height = (1 + math.cos(math.pi * phase / settings.lr_period)) / 2
        share = settings.lr_factor + (1 - settings.lr_factor) * height
    return share * settings.learning_rate
