"""Takes in the user's own encoder or core, which is a plain torch module."""

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd

from ..errors import DrqnError, blaming
from ..parts import load_own
from ..records import Spaces
from ..settings import Settings
from .cores import Core
from .encoder import Encoder


def _build(path: str, *arguments: object) -> nn.Module:
    with blaming(f"Creating {path}"):
        module = load_own(path)(*arguments)
    if not isinstance(module, nn.Module):
        raise DrqnError(f"{path} must give a torch.nn.Module.")
    for layer in module.modules():
        batch_norm = isinstance(layer, _NormBase) and "Batch" in type(layer).__name__
        if batch_norm or (isinstance(layer, _DropoutNd) and layer.p):
            raise DrqnError(
                f"{path} has {type(layer).__name__}, with which actors and the learner would "
                "disagree; leave it out, or use LayerNorm or GroupNorm."
            )
    return module


class AsFloats(nn.Module):
    """Images become [N, C, H, W], from 0 to 1."""

    def forward(self, obs: Tensor) -> Tensor:
        return obs.permute(0, 3, 1, 2) / 255 if obs.dim() == 4 else obs


class OwnEncoder(Encoder):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        *sides, channels = spaces.obs_shape
        shape = (settings.frame_stack * channels, *sides)
        module = _build(settings.encoder, shape, settings.hidden_size)
        frozen = [weight for weight in module.parameters() if not weight.requires_grad]
        super().__init__(AsFloats(), nn.Sequential(module, nn.Flatten()))
        for weight in frozen:
            weight.requires_grad_(False)
        with blaming(f"Trying {settings.encoder} on the shape {(2, *shape)}"), torch.no_grad():
            self.learned(torch.zeros(2, *shape))


class OwnCore(Core):
    needs_fp32 = True

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.output_size, self.own = (
            settings.hidden_size,
            _build(settings.core, settings.hidden_size),
        )
        with blaming(f"Trying {settings.core}"), torch.no_grad():
            self.state_size = int(self.own.state_size)  # type: ignore[arg-type]
            given = torch.zeros(3, 2, self.output_size), torch.zeros(2, self.state_size)
            if [part.shape for part in self.own(*given)] != [part.shape for part in given]:
                raise ValueError("outputs and state must have the shapes of inputs and state")

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, after = self.own(inputs, state)
        return outputs, after.contiguous()
