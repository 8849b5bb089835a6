"""The default encoder's frozen stage: a ResNet's map in 8-bit levels, less the background's."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ...types import Spaces
from ..precision import active_dtype, computing_in
from .int8 import LARGEST_LEVEL, IntegerTrunk, whole_weights
from .pca import SAMPLE_LEVEL, PrincipalComponents
from .trunk import Block, Normalize, Trunk

LARGEST_CHANGE = 127  # levels from the background, so that a signed byte holds it


def _patterns(like: Tensor) -> Tensor:
    """Black and white blocks of several sizes, which drive a ResNet harder than real screens do."""
    generator, (_, *sides, channels) = torch.Generator().manual_seed(0), like.shape
    grids = (torch.randint(2, (1, channels, n, n), generator=generator) for n in (4, 8, 16, 32))
    pictures = torch.cat([interpolate(255.0 * grid, sides) for grid in grids])
    return pictures.permute(0, 2, 3, 1).byte()


class _Compiled(NamedTuple):
    """A trunk that is ready for one device."""

    trunk: IntegerTrunk
    background: Tensor  # its levels


class QuantizedStages(nn.Sequential):
    """A frozen ResNet's map, less that of the background.

    Subtracting leaves zeros wherever nothing moves, which compress well.
    """

    units: Tensor  # of each map that is held as levels, in the order of their making
    background: Tensor  # the median frame

    def __init__(self, normalize: Normalize, trunk: Trunk, spaces: Spaces, components: int) -> None:
        super().__init__(normalize, trunk)
        channels = list(trunk.convolutions())[-1][1].out_channels
        self.components = PrincipalComponents(channels, components) if components else None
        self._parts = normalize, trunk
        self.register_buffer("units", torch.ones(len(list(trunk.convolutions()))))
        self.register_buffer("background", torch.zeros(spaces.obs_shape, dtype=torch.uint8))
        self._compiled: dict[torch.device, _Compiled] = {}
        self.register_load_state_dict_pre_hook(QuantizedStages._before_loading)  # type: ignore[no-untyped-call]

    def _before_loading(self, weights: Mapping[str, Tensor], prefix: str, *_: object) -> None:
        if f"{prefix}units" in weights:
            self._compiled.clear()

    @torch.no_grad()
    def calibrate(self, sample: Tensor) -> None:
        """Rounds the weights, and chooses units by which no map overflows."""
        normalize, trunk = self._parts
        for _, conv in trunk.convolutions():
            conv.weight.copy_(torch.mul(*whole_weights(conv.weight)))
        if len(sample):
            self.background.copy_(sample.median(dim=0).values)
        stem, pool, relu, *stages = trunk
        x = relu(pool(stem(normalize(torch.cat([self.background[None], _patterns(sample)])))))
        ranges = [x.max()]
        for block in (block for stage in stages for block in stage.children()):
            assert isinstance(block, Block)
            ranges += [block.conv1(x).max(), *(2 * c(x).abs().max() for c in block.downsample)]
            ranges.append((x := block(x)).max())
        self.units.copy_(torch.stack(ranges).clamp(min=1e-6) / LARGEST_LEVEL)
        self._compiled.clear()
        if self.components:
            frames = sample if (sample != self.background).any() else _patterns(sample)
            self.components.fit(torch.cat(list(map(self._change, frames.split(32)))).flatten(0, 2))

    def forward(self, frames: Tensor) -> Tensor:
        return self.from_levels(self.levels(frames))

    def from_levels(self, levels: Tensor) -> Tensor:
        unit = 1 / SAMPLE_LEVEL if self.components else self.units[-1]
        return levels.flatten(1).to(active_dtype(levels.device)).mul_(unit)

    def levels(self, frames: Tensor) -> Tensor:
        """The output in units, as signed bytes."""
        with computing_in(torch.float32, frames.device):
            change = self._change(frames)
            if self.components:
                change = self.components(change)
        return change.flatten(1).clamp_(-LARGEST_CHANGE, LARGEST_CHANGE).char()

    def _change(self, frames: Tensor) -> Tensor:
        """The frames' maps less the background's, as floats [N, h, w, c]."""
        trunk, background = self._compiled.get(frames.device) or self._compile()
        change: Tensor = trunk(frames).float().sub_(background)
        return change

    @torch.no_grad()
    def _compile(self) -> _Compiled:
        trunk = IntegerTrunk(*self._parts, self.units)
        compiled = _Compiled(trunk, trunk(self.background[None]).float())
        self._compiled[self.units.device] = compiled
        return compiled
