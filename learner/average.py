"""A moving average of the weights, which is what a saved policy plays with.

One update can swing a Q-network's choices and its score a long way. The average stays steady.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from ..common.networks.weights import host_copy
from .checkpoint import part

YOUNG_SHARE = 0.1  # early in a run, the average reaches back over no more than this share of it


class WeightAverage:
    """An exponential moving average of some weights. With a horizon of 1 it keeps nothing."""

    def __init__(self, weights: Mapping[str, Tensor], horizon: int) -> None:
        self._weights, self._horizon = weights, horizon
        self._average = {n: w.detach().clone() for n, w in weights.items()} if horizon > 1 else {}

    @torch.no_grad()
    def follow(self, updates: int) -> None:
        rate = 1 / min(self._horizon, 1 + YOUNG_SHARE * updates)
        for name, average in self._average.items():
            average.lerp_(self._weights[name], rate)

    def tensors(self) -> dict[str, Tensor]:
        return {f"average/{name}": host_copy(value) for name, value in self._average.items()}

    @torch.no_grad()
    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        saved = policy_weights(tensors)
        for name, average in self._average.items():
            average.copy_(saved[name])


def policy_weights(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights that a checkpoint plays with: its average, or else its online network."""
    return part(tensors, "online") | part(tensors, "average")
