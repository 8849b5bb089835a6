"""What all encoders share."""

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import DrqnError
from ...types import Spaces, not_blank
from ..units import InputUnits


class Encoder(nn.Module):
    """Turns observations [N, ...] into features, in two stages.

    `frozen` never trains, so the learner runs it once for the online and the target network.
    `trainable` takes a stack of `frozen`'s outputs, joined along their second dimension.
    """

    def __init__(
        self, frozen: nn.Module, trainable: nn.Module, units: InputUnits | None = None
    ) -> None:
        super().__init__()
        self.units = units
        self.frozen = frozen.requires_grad_(False)
        self.trainable = trainable.requires_grad_(True)

    def initialize(self, sample: Tensor) -> None:
        """Sets the first weights of a new run, given some observations."""

    def in_units(self, obs: Tensor) -> Tensor:
        """The observations as `frozen` takes them."""
        return self.units(obs) if self.units else obs

    def stored(self, obs: Tensor) -> Tensor:
        """`frozen`'s output, as replay holds it under --store-features."""
        features: Tensor = self.frozen(obs)
        return features.float()

    def from_stored(self, stored: Tensor) -> Tensor:
        return stored


class FlattenMap(nn.Module):
    """Flattens [N, C, H, W] to [N, H × W × C], which copies nothing from a channels-last map."""

    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(1)


def symlog(x: Tensor) -> Tensor:
    """Keeps small inputs as they are and tames large ones."""
    return x.sign() * x.abs().log1p()


def blank_frame(spaces: Spaces) -> Tensor:
    return torch.from_numpy(np.zeros((1, *spaces.obs_shape), spaces.obs_dtype))


def visible_rows(frames: Tensor) -> Tensor:
    """Which frames hold anything but zeros. [N, ...] -> [N]."""
    if frames.is_cpu and not torch.compiler.is_exporting():
        return torch.from_numpy(not_blank(frames.numpy()))  # several times as fast
    return frames.flatten(1).float().abs().amax(1) > 0


def image_channels(spaces: Spaces, encoder: str) -> int:
    if not spaces.is_image:
        raise DrqnError(
            f"--encoder {encoder} needs uint8 images of at least 36×36 pixels, "
            "which this environment does not give; use --encoder mlp or conv."
        )
    return spaces.obs_shape[-1]
