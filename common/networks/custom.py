"""Adapters for the user's own encoder or core, which is a plain torch module."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..config.network import NetworkSettings
from ..config.values import Call
from ..errors import DrqnError, wrap_errors
from ..registry import load_custom
from ..types import Spaces
from .cores.base import Core
from .encoders.base import Encoder

DISAGREE = "with which actors and the learner would disagree"


def _build(path: str, *arguments: object, **keywords: object) -> nn.Module:
    with wrap_errors(f"Creating {path}"):
        module = load_custom(path)(*arguments, **keywords)
    if not isinstance(module, nn.Module):
        raise DrqnError(f"{path} must give a torch.nn.Module.")
    for layer in module.modules():
        kind = type(layer).__name__
        if "BatchNorm" in kind or ("Dropout" in kind and vars(layer).get("p")):
            raise DrqnError(
                f"{path} has {kind}, {DISAGREE}; leave it out, or use LayerNorm or GroupNorm."
            )
    if any(weight.is_complex() for weight in module.state_dict().values()):
        raise DrqnError(
            f"{path} has complex weights, which cannot be trained or saved; keep them as real "
            "pairs, and read them with torch.view_as_complex."
        )
    return module


def _check_steady(path: str, compute: Callable[[Tensor], Tensor], shape: tuple[int, ...]) -> None:
    """Refuses a `compute` whose result for a row of the batch is random, or depends on others."""
    rows = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    together = compute(rows)
    if not torch.equal(together, compute(rows)):
        raise DrqnError(f"{path} is random, as dropout is, {DISAGREE}; take the noise out.")
    if not torch.allclose(
        together[:2], compute(rows[:2]), 1e-3, 1e-4 * together.abs().max().item()
    ):
        raise DrqnError(f"{path} mixes the rows of a batch, {DISAGREE}.")


class AsFloats(nn.Module):
    """Turns images into [N, C, H, W] floats from 0 to 1, and leaves vectors as they are."""

    def forward(self, obs: Tensor) -> Tensor:
        return obs.permute(0, 3, 1, 2) / 255 if obs.dim() == 4 else obs


class CustomEncoder(Encoder):
    """The user's --encoder, checked on a small batch."""

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        *sides, channels = spaces.obs_shape
        shape = (settings.frame_stack * channels, *sides)
        module = _build(settings.encoder, shape, settings.hidden_size)
        frozen = [weight for weight in module.parameters() if not weight.requires_grad]
        super().__init__(AsFloats(), nn.Sequential(module, nn.Flatten()))
        for weight in frozen:
            weight.requires_grad_(False)
        with wrap_errors(f"Trying {settings.encoder} on the shape {(2, *shape)}"), torch.no_grad():
            _check_steady(settings.encoder, self.trainable, (3, *shape))


class CustomCore(Core):
    """The user's --core, checked on a small batch."""

    needs_fp32 = True

    def __init__(self, named: Call, width: int) -> None:
        path, arguments, keywords = named
        module = _build(path, width, *arguments, **keywords)
        with wrap_errors(f"Trying {path}"), torch.no_grad():
            super().__init__(int(module.state_size), width)  # type: ignore[arg-type]
            self.module = module
            given = torch.zeros(3, 2, self.output_size), torch.zeros(2, self.state_size)
            if [part.shape for part in self.module(*given)] != [part.shape for part in given]:
                raise ValueError("outputs and state must have the shapes of inputs and state")
            _check_steady(path, self._from_nothing, (3, 4, self.output_size))

    def _from_nothing(self, windows: Tensor) -> Tensor:
        """The outputs from a zero state. [B, T, H] -> [B, T, H]."""
        state = torch.zeros(len(windows), self.state_size)
        outputs: Tensor = self.module(windows.transpose(0, 1).contiguous(), state)[0]
        return outputs.transpose(0, 1)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, after = self.module(inputs, state)
        return outputs, after.contiguous()
