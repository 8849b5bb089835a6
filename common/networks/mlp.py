"""A perceptron for flat observations. The network's projection is its second layer."""

import math

from torch import Tensor, nn

from ..records import Spaces
from ..settings import Settings
from .encoder import Encoder, symlog


class Squash(nn.Module):
    def __init__(self, of_bytes: bool) -> None:
        super().__init__()
        self._of_bytes = of_bytes

    def forward(self, obs: Tensor) -> Tensor:
        flat = obs.flatten(1)
        return flat / 255 if self._of_bytes else symlog(flat)


class Mlp(Encoder):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        squash = Squash(spaces.is_image or settings.atari_view == "ram")
        layer = nn.Linear(settings.frame_stack * math.prod(spaces.obs_shape), settings.hidden_size)
        super().__init__(squash, nn.Sequential(layer, nn.ReLU(inplace=True)))
