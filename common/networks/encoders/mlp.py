"""A perceptron for flat observations. The network's projection is its second layer."""

import math

import torch
from torch import Tensor, nn

from ... import layout
from ...config.settings import Settings
from ...types import Spaces
from ..units import InputUnits, takes_units
from .base import Encoder, symlog

LEAST_SPREAD = 0.1  # so that an input which random play never moved grows tenfold, and no more


class Squash(nn.Module):
    """Flattens observations, and brings bytes or numbers of any size into a small range."""

    def __init__(self, of_bytes: bool) -> None:
        super().__init__()
        self._of_bytes = of_bytes

    def forward(self, obs: Tensor) -> Tensor:
        flat = obs.flatten(1)
        return flat / 255 if self._of_bytes else symlog(flat)


class Standardize(nn.Module):
    """Centres and scales each input, so that a cue is not lost among cells that never change."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.shift, self.scale = nn.Parameter(torch.zeros(size)), nn.Parameter(torch.ones(size))

    def forward(self, flat: Tensor) -> Tensor:
        return torch.addcmul(self.shift, flat, self.scale)

    def fit(self, flat: Tensor) -> None:
        deviation, mean = torch.std_mean(flat, dim=0, correction=0)
        self.scale.copy_(1 / (deviation + LEAST_SPREAD))
        self.shift.copy_(-mean * self.scale)


class Mlp(Encoder):
    """An encoder of one dense layer."""

    frozen: nn.Sequential

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        size = math.prod(spaces.obs_shape)
        of_bytes = spaces.is_image or settings.atari_view == "ram"
        frozen, units = nn.Sequential(Squash(of_bytes)), None
        if settings.standardize:
            one_hot = all(leaf.source["kind"] != "array" for leaf in layout.leaves(spaces.source))
            frozen = nn.Sequential(nn.Identity() if one_hot else frozen, Standardize(size))
            units = InputUnits(spaces) if takes_units(spaces, settings.atari_view) else None
        layer = nn.Linear(settings.frame_stack * size, settings.hidden_size)
        super().__init__(frozen, nn.Sequential(layer, nn.ReLU(inplace=True)), units)

    def initialize(self, sample: Tensor) -> None:
        if self.units:
            self.units.fit(sample, smallest_picture=None)
        if isinstance(last := self.frozen[-1], Standardize):
            last.fit(self.frozen[0](self.in_units(sample)))
