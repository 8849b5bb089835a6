"""The optimisers, and the learning rate's schedules."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam

from ..common.config.settings import Settings

ADADELTA_DECAY = 0.95  # the DRQN paper's
MOMENTS = {"adam": ("exp_avg", "exp_avg_sq"), "adadelta": ("square_avg", "acc_delta")}


class Optimizer:
    """On torch's functions. Its classes import its compiler, which adds seconds to every start."""

    def __init__(self, weights: Mapping[str, Tensor], settings: Settings, device: torch.device):
        self._weights, self._settings = weights, settings
        self._kinds = (*MOMENTS[settings.optimizer], "step")
        # A tensor that is set in place, so that a CUDA graph sees it change.
        self.rate = torch.tensor(settings.learning_rate, device=device)
        self.state = {
            f"{name}/{kind}": weight.new_zeros(()) if kind == "step" else torch.zeros_like(weight)
            for name, weight in weights.items()
            for kind in self._kinds
        }

    def zero_grad(self) -> None:
        for weight in self._weights.values():
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        gradients = {name: w.grad for name, w in self._weights.items() if w.grad is not None}
        weights, on_gpu = [self._weights[name] for name in gradients], self.rate.is_cuda
        first, second, steps = ([self.state[f"{n}/{k}"] for n in gradients] for k in self._kinds)
        tensors = weights, list(gradients.values()), first, second
        if self._settings.optimizer == "adam":
            adam(
                *tensors, [], steps, capturable=on_gpu, fused=True, amsgrad=False, beta1=0.9,
                beta2=0.999, lr=self.rate, weight_decay=0, eps=self._settings.adam_epsilon,
                maximize=False,
            )  # fmt: skip
        else:
            adadelta(
                *tensors, steps, capturable=on_gpu, foreach=on_gpu, lr=self.rate,
                rho=ADADELTA_DECAY, eps=1e-6, weight_decay=0, maximize=False,
            )  # fmt: skip


def learning_rate(settings: Settings, env_steps: int, episodes: int) -> float:
    """`step` and `cosine` are torch's StepLR and CosineAnnealingWarmRestarts, over episodes."""
    periods, phase = divmod(episodes, settings.lr_period)
    share = 1.0
    if settings.lr_schedule == "linear":
        share -= (1 - settings.lr_factor) * min(1, env_steps / settings.total_steps)
    elif settings.lr_schedule == "step":
        share = settings.lr_factor**periods
    elif settings.lr_schedule == "cosine":
        height = (1 + math.cos(math.pi * phase / settings.lr_period)) / 2
        share = settings.lr_factor + (1 - settings.lr_factor) * height
    return share * settings.learning_rate
