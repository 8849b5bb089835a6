"""Convolutions sized to each picture in an observation, and a perceptron for the rest."""

import math

import torch
from torch import Tensor, nn

from ... import layout
from ...config.network import NetworkSettings
from ...errors import DrqnError
from ...types import Spaces
from ..units import InputUnits
from .base import Encoder, FlattenMap, symlog

SMALLEST_PICTURE = 3  # cells a side
LARGEST_MAP = 8  # cells a side, after the convolutions
WIDTHS = (16, 32, 64)  # channels; the last is repeated


class Picture(nn.Module):
    """The convolutions of one picture within a stack of flat observations [N, K, D]."""

    def __init__(self, offset: int, shape: list[int], axis: int, stack: int) -> None:
        super().__init__()
        self.place = slice(offset, offset + math.prod(shape))
        self._sides, self._after = shape[axis : axis + 2], math.prod(shape[axis + 2 :])
        self.shift_and_scale = nn.Parameter(torch.tensor([0.0, 1.0]))
        channels, side = stack * math.prod(shape) // math.prod(self._sides), max(self._sides)
        self.layers = nn.Sequential()
        while not self.layers or side > LARGEST_MAP:
            stride = 4 if side > 64 and not self.layers else 2 if side > LARGEST_MAP else 1
            width = WIDTHS[min(len(self.layers) // 2, len(WIDTHS) - 1)]
            conv = nn.Conv2d(channels, width, max(3, stride + 1), stride, max(1, stride // 2))
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
            self.layers.extend([conv, nn.ReLU(inplace=True)])
            channels, side = width, math.ceil(side / stride)
        self.layers.append(FlattenMap())

    def forward(self, stacks: Tensor) -> Tensor:
        shift, scale = self.shift_and_scale
        cells = (stacks[..., self.place] - shift) * scale
        cells = cells.reshape(stacks.shape[0], -1, *self._sides, self._after)
        features: Tensor = self.layers(cells.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2))
        return features


class Parts(nn.Module):
    """The features of each picture in an observation, beside those of its other numbers."""

    rest: Tensor

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        super().__init__()
        image = {"kind": "array", "shape": list(spaces.obs_shape)}
        self._stack, self.pictures = settings.frame_stack, nn.ModuleList()
        others = torch.ones(math.prod(spaces.obs_shape), dtype=torch.bool)
        for offset, leaf, _ in layout.leaves(image if spaces.is_image else spaces.source):
            if (axis := layout.picture_axis(leaf, SMALLEST_PICTURE)) is not None:
                self.pictures.append(picture := Picture(offset, leaf["shape"], axis, self._stack))
                others[picture.place] = False
        if not self.pictures:
            raise DrqnError(
                "--encoder conv finds no picture in the observation; use --encoder mlp."
            )
        self.register_buffer("rest", others.nonzero()[:, 0], persistent=False)
        inputs = self._stack * len(self.rest)
        self.perceptron = nn.Linear(inputs, settings.hidden_size) if inputs else None

    def forward(self, obs: Tensor) -> Tensor:
        stacks = obs.unflatten(1, (self._stack, -1))
        features = [picture(stacks) for picture in self.pictures]
        if self.perceptron:
            features.append(self.perceptron(symlog(stacks[..., self.rest].flatten(1))).relu())
        return torch.cat(features, 1)


class Conv(Encoder):
    """An encoder for observations that hold pictures of any size and range."""

    trainable: Parts

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        units = InputUnits(spaces) if settings.standardize and not spaces.is_image else None
        super().__init__(nn.Flatten(), Parts(spaces, settings), units)
        for picture in self.trainable.pictures:
            picture.get_parameter("shift_and_scale").requires_grad_(False)

    def initialize(self, sample: Tensor) -> None:
        """Standardises each picture by the sample, since pictures come in any range."""
        if self.units:
            self.units.fit(sample, SMALLEST_PICTURE)
        sample = self.in_units(sample[:32])
        for picture in self.trainable.pictures:
            assert isinstance(picture, Picture)
            deviation, mean = torch.std_mean(sample.flatten(1)[:, picture.place].float())
            picture.shift_and_scale.copy_(
                torch.stack([mean, 1 / deviation if deviation else mean**0])
            )
