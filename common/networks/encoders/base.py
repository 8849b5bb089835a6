"""What all encoders share."""

from typing import Any

from torch import Tensor, nn

from ...errors import DrqnError
from ...types import Spaces
from ..units import InputUnits


class Encoder(nn.Module):
    """Observations [N, ...] become features in two stages.

    `fixed` never trains, so the learner runs it once for the online and the target network.
    `learned` takes a stack of `fixed`'s outputs, joined along their second dimension.
    """

    def __init__(
        self, fixed: nn.Module, learned: nn.Module, units: InputUnits | None = None
    ) -> None:
        super().__init__()
        self.units = units
        self.fixed = fixed.requires_grad_(False)
        self.learned = learned.requires_grad_(True)

    def initialize(self, sample: Tensor) -> None:
        """Called once, on the network that begins a new run, with some observations."""

    def in_units(self, obs: Tensor) -> Tensor:
        """What `fixed` takes."""
        return self.units(obs) if self.units else obs

    def stored(self, obs: Tensor) -> Tensor:
        """`fixed`'s output, as replay holds it under --store-features."""
        features: Tensor = self.fixed(obs)
        return features.float()

    def from_stored(self, stored: Tensor) -> Tensor:
        return stored

    def condense(self, features: Tensor) -> Any:
        """A batch for `learned`, in a form that it may get through faster."""
        return features


class FlattenMap(nn.Module):
    """[N, C, H, W] -> [N, H * W * C], which copies nothing from a channels-last map."""

    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(1)


def symlog(x: Tensor) -> Tensor:
    """Keeps small inputs as they are and tames large ones."""
    return x.sign() * x.abs().log1p()


def image_channels(spaces: Spaces, encoder: str) -> int:
    if not spaces.is_image:
        raise DrqnError(
            f"--encoder {encoder} needs uint8 images of at least 36×36 pixels, "
            "which this environment does not give; use --encoder mlp or conv."
        )
    return spaces.obs_shape[-1]
