"""A pretrained ResNet-18 as an encoder."""

import math

import torch
from torch import Tensor, nn

from ...config.network import NetworkSettings
from ...errors import DrqnError
from ...types import Spaces
from .base import Encoder, FlattenMap, image_channels
from .pretrained import read_weights
from .quantized import QuantizedStages
from .trunk import MEAN, Normalize, Trunk


def feature_shape(spaces: Spaces, settings: NetworkSettings) -> tuple[int, ...]:
    """The shape of the ResNet's last map, or of its mean."""
    sides = (math.ceil(side / (2 << settings.resnet_layers)) for side in spaces.obs_shape[:2])
    channels = settings.resnet_components or 32 << settings.resnet_layers
    return *(() if settings.resnet_pool else sides), channels


class Narrow(nn.Linear):
    """A 1×1 convolution on flattened maps."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.unflatten(1, (-1, self.in_features))).flatten(1)

    @torch.no_grad()
    def begin_sparse(self) -> None:
        """Makes a ReLU pass nothing where nothing moves. Such cells would drown the others."""
        self.weight.mul_(3)
        self.bias.fill_(-0.2)


class ResNet18(Encoder):
    """An encoder of the first stages of an ImageNet ResNet-18, frozen unless --fine-tune."""

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        channels = image_channels(spaces, "resnet18")
        if channels not in MEAN:
            raise DrqnError(
                f"--encoder resnet18 needs grey or RGB images, not {channels} channels; "
                "use --encoder nature."
            )
        # A frozen trunk sees one frame at a time, and it is the features that are stacked.
        stack = settings.frame_stack if settings.fine_tune else 1
        normalize, trunk = Normalize(channels), Trunk(channels, settings.resnet_layers, stack)
        pooling = nn.AdaptiveAvgPool2d(1) if settings.resnet_pool else nn.Identity()
        stages = nn.Sequential(normalize, trunk, pooling, FlattenMap())
        split = 1 if settings.fine_tune else len(stages)
        frozen, trainable = stages[:split], stages[split:]
        if settings.resnet_int8:
            frozen = QuantizedStages(normalize, trunk, spaces, settings.resnet_components)
        if settings.resnet_channels:
            narrow = Narrow(feature_shape(spaces, settings)[-1], settings.resnet_channels)
            trainable.append(narrow)
            if settings.resnet_components:  # they are a linear narrowing already
                narrow.begin_sparse()
                trainable.append(nn.ReLU(inplace=True))
        super().__init__(frozen, trainable)
        self._source, self._load = settings.resnet_weights, trunk.load_torchvision

    def initialize(self, sample: Tensor) -> None:
        try:
            self._load(read_weights(self._source))
        except RuntimeError as error:
            message = f"{self._source} does not hold a torchvision ResNet-18's weights."
            raise DrqnError(message) from error
        if isinstance(self.frozen, QuantizedStages):
            self.frozen.calibrate(sample)

    def stored(self, obs: Tensor) -> Tensor:
        if isinstance(self.frozen, QuantizedStages):
            return self.frozen.levels(obs).view(torch.uint8)
        return super().stored(obs)

    def from_stored(self, stored: Tensor) -> Tensor:
        if isinstance(self.frozen, QuantizedStages):
            return self.frozen.from_levels(stored.view(torch.int8))
        return stored
