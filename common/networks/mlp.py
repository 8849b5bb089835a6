"""A perceptron for flat observations. The network's projection is its second layer."""

import math

import torch
from torch import Tensor, nn

from ..records import Spaces
from ..settings import Settings
from .encoder import Encoder, symlog


class Squash(nn.Module):
    def forward(self, obs: Tensor) -> Tensor:
        flat = obs.flatten(1)
        return flat / 255 if obs.dtype == torch.uint8 else symlog(flat)


class Mlp(Encoder):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        layer = nn.Linear(math.prod(spaces.obs_shape), settings.hidden_size)
        super().__init__(Squash(), nn.Sequential(layer, nn.ReLU(inplace=True)))
