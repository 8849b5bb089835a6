"""A pretrained ResNet-18 as an encoder."""

import torch
from torch import Tensor, nn

from ...codec import feature_shape
from ...config.settings import Settings
from ...errors import DrqnError
from ...types import Spaces
from .base import Encoder, FlattenMap, image_channels
from .pretrained import read_weights
from .quantized import QuantizedStages
from .trunk import MEAN, Normalize, Trunk


class Narrow(nn.Linear):
    """A 1×1 convolution on flattened maps."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.unflatten(1, (-1, self.in_features))).flatten(1)

    @torch.no_grad()
    def begin_sparse(self) -> None:
        """A ReLU then passes nothing where nothing moves. Such cells would drown the few others."""
        self.weight.mul_(3)
        self.bias.fill_(-0.2)


class ResNet18(Encoder):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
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
        fixed, learned = stages[:split], stages[split:]
        if settings.resnet_int8:
            fixed = QuantizedStages(normalize, trunk, spaces, settings.resnet_components)
        if settings.resnet_channels:
            narrow = Narrow(feature_shape(spaces, settings)[-1], settings.resnet_channels)
            learned.append(narrow)
            if settings.resnet_components:  # they are a linear narrowing already
                narrow.begin_sparse()
                learned.append(nn.ReLU(inplace=True))
        super().__init__(fixed, learned)
        self._source, self._load = settings.resnet_weights, trunk.load_torchvision

    def initialize(self, sample: Tensor) -> None:
        try:
            self._load(read_weights(self._source))
        except (KeyError, RuntimeError) as error:
            message = f"{self._source} does not hold a torchvision ResNet-18's weights."
            raise DrqnError(message) from error
        if isinstance(self.fixed, QuantizedStages):
            self.fixed.calibrate(sample)

    def stored(self, obs: Tensor) -> Tensor:
        if isinstance(self.fixed, QuantizedStages):
            return self.fixed.levels(obs).view(torch.uint8)
        return super().stored(obs)

    def from_stored(self, stored: Tensor) -> Tensor:
        if isinstance(self.fixed, QuantizedStages):
            return self.fixed.from_levels(stored.view(torch.int8))
        return stored
