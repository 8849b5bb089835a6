"""A frozen ResNet in 8-bit integers, on torch's oneDNN kernels.

The rounded weights are the network's own, so a GPU or an exported policy, which compute in floats,
differ from this only by the rounding of activations.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ..records import Array, Spaces
from .precision import active_dtype
from .trunk import Block, Normalize, Trunk

LARGEST_WEIGHT = 63  # seven bits: with eight, processors without VNNI overflow
LARGEST_LEVEL = 255
LARGEST_CHANGE = 127  # levels from the background, so that a signed byte holds it
SIGNED_ZERO = 128  # the level of zero in a shortcut, the one map that no ReLU follows


def _rounded(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers, and the worth of one in each output channel."""
    unit = kernel.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / LARGEST_WEIGHT
    return (kernel / unit).round(), unit


def _patterns(like: Tensor) -> Tensor:
    """Black and white blocks of several sizes, which drive a ResNet harder than real screens do."""
    generator, (_, *sides, channels) = torch.Generator().manual_seed(0), like.shape
    grids = (torch.randint(2, (1, channels, n, n), generator=generator) for n in (4, 8, 16, 32))
    pictures = torch.cat([interpolate(255.0 * grid, sides) for grid in grids])
    return pictures.permute(0, 2, 3, 1).byte()


class _Conv:
    """Levels in, levels out. A level stands for its multiple of a unit."""

    def __init__(self, conv: nn.Conv2d, given: float, unit: float) -> None:
        assert conv.bias is not None
        kernel, units = _rounded(conv.weight.float())
        self.unit, self._given, self._bias = unit, given, conv.bias.float()
        self._geometry = conv.stride, conv.padding, conv.dilation, 1
        packed = torch.ops.onednn.qconv_prepack(
            kernel.char().contiguous(), units.flatten(), given, 0, *self._geometry, None
        )
        self._kernel = packed, units.flatten(), torch.zeros(len(units), dtype=torch.int64)

    def __call__(self, x: Tensor, zero: int = 0) -> Tensor:
        """With `zero` at level 0, what is negative is cut off, which is the ReLU."""
        levels: Tensor = torch.ops.onednn.qconv2d_pointwise(
            x, self._given, 0, *self._kernel, self._bias, *self._geometry,
            self.unit, zero, None, "none", [], "",
        )  # fmt: skip
        return levels

    def onto(self, x: Tensor, other: Tensor, unit: float, zero: int) -> Tensor:
        """ReLU(conv(x) + other), in the memory of `other`."""
        levels: Tensor = torch.ops.onednn.qconv2d_pointwise.binary(
            x, self._given, 0, *self._kernel, other, self._bias, *self._geometry,
            self.unit, 0, None, unit, zero, "sum", 1.0, "relu", [], "",
        )  # fmt: skip
        return levels


class _Block:
    def __init__(self, block: Block, given: float, units: Iterator[float]) -> None:
        self._given, self._first = given, _Conv(block.conv1, given, next(units))
        self._shortcut = None
        for conv in block.downsample:
            assert isinstance(conv, nn.Conv2d)
            self._shortcut = _Conv(conv, given, next(units))
        self.last = _Conv(block.conv2, self._first.unit, next(units))

    def __call__(self, x: Tensor) -> Tensor:
        if self._shortcut is None:
            return self.last.onto(self._first(x), x, self._given, 0)
        other = self._shortcut(x, SIGNED_ZERO)
        return self.last.onto(self._first(x), other, self._shortcut.unit, SIGNED_ZERO)


def _pool_rows(x: Array) -> Array:
    """The largest of rows 2i − 1, 2i and 2i + 1."""
    pooled, odd = x[:, ::2].copy("K"), x[:, 1::2]
    for rows in (pooled[:, : odd.shape[1]], pooled[:, 1:]):
        np.maximum(rows, odd[:, : rows.shape[1]], out=rows)
    return pooled


def pool_bytes(maps: Tensor) -> Tensor:
    """The stem's max pooling, which torch does not do for bytes. [N, C, H, W], channels-last."""
    rows = _pool_rows(maps.permute(0, 2, 3, 1).numpy())
    return torch.from_numpy(_pool_rows(rows.swapaxes(1, 2))).permute(0, 3, 2, 1)


class _Program:
    """uint8 frames [N, H, W, C] -> levels [N, h, w, c]."""

    def __init__(self, normalize: Normalize, trunk: Trunk, units: list[float]) -> None:
        (_, stem), remaining = next(trunk.convolutions()), iter(units)
        # The stem reads pixels as they are, inside a border of the colour that normalises to zero.
        self._border = (-normalize.shift / normalize.scale).round().byte()
        kernel = stem.weight.float()
        on_pixels = nn.Conv2d(stem.in_channels, stem.out_channels, 7, 2, device="meta")
        on_pixels.weight = nn.Parameter(kernel * normalize.scale[:, None, None])
        whole, unit = _rounded(on_pixels.weight)
        grey = (whole * unit).sum((2, 3)) @ (-normalize.shift / normalize.scale)
        on_pixels.bias = nn.Parameter(stem.get_parameter("bias") - grey)
        self._stem = last = _Conv(on_pixels, 1.0, next(remaining))
        self._blocks: list[_Block] = []
        for block in trunk.modules():
            if isinstance(block, Block):
                self._blocks.append(_Block(block, last.unit, remaining))
                last = self._blocks[-1].last

    def __call__(self, frames: Tensor) -> Tensor:
        count, height, width, _ = frames.shape
        padded = self._border.repeat(width + 6).repeat(count, height + 6, 1)
        padded = padded.unflatten(2, (width + 6, -1))
        padded[:, 3:-3, 3:-3] = frames
        x = pool_bytes(self._stem(padded.permute(0, 3, 1, 2)))
        for block in self._blocks:
            x = block(x)
        return x.permute(0, 2, 3, 1)


class RoundedStages(nn.Sequential):
    """A frozen ResNet's map, less that of the background. In integers if `fast` and on a CPU.

    Subtracting leaves zeros wherever nothing moves. They compress well, and they are the same in
    integers as in floats.
    """

    units: Tensor  # of each map that is held as levels, in the order of their making
    background: Tensor  # the median frame
    background_map: Tensor  # flat

    def __init__(self, stages: nn.Sequential, spaces: Spaces, map_size: int, fast: bool) -> None:
        super().__init__(*stages)
        normalize, trunk, *_ = stages
        assert isinstance(normalize, Normalize)
        assert isinstance(trunk, Trunk)
        self._fast, self._parts = fast, (normalize, trunk)
        self.register_buffer("units", torch.zeros(len(list(trunk.convolutions()))))
        self.register_buffer("background", torch.zeros(spaces.obs_shape, dtype=torch.uint8))
        self.register_buffer("background_map", torch.zeros(map_size))
        self._compiled_for: list[float] = []

    @torch.no_grad()
    def calibrate(self, sample: Tensor) -> None:
        """Round the weights, and choose units by which no map overflows."""
        normalize, trunk = self._parts
        for _, conv in trunk.convolutions():
            conv.weight.copy_(torch.mul(*_rounded(conv.weight)))
        if len(sample):
            self.background.copy_(sample.median(dim=0).values)
        self.background_map.copy_(self._in_floats(self.background[None])[0])
        stem, pool, relu, *stages = trunk
        x = relu(pool(stem(normalize(torch.cat([self.background[None], _patterns(sample)])))))
        ranges = [x.max()]
        for block in (block for stage in stages for block in stage.children()):
            assert isinstance(block, Block)
            ranges += [block.conv1(x).max(), *(2 * c(x).abs().max() for c in block.downsample)]
            ranges.append((x := block(x)).max())
        self.units.copy_(torch.stack(ranges).clamp(min=1e-6) / LARGEST_LEVEL)

    def forward(self, frames: Tensor) -> Tensor:
        if self._in_integers(frames):
            return self.from_levels(self.levels(frames))
        maps = self._in_floats(frames)
        most = (LARGEST_CHANGE * self.units[-1]).to(maps.dtype)
        return (maps - self.background_map.to(maps.dtype)).clamp(-most, most)

    def from_levels(self, levels: Tensor) -> Tensor:
        return levels.flatten(1).to(active_dtype(levels.device)).mul_(self.units[-1])

    def levels(self, frames: Tensor) -> Tensor:
        """The output in units, as signed bytes."""
        if self._in_integers(frames):
            if (units := self.units.tolist()) != self._compiled_for:  # they come with the weights
                self._compile(units)
            change = self._program(frames).short().sub_(self._background_levels).flatten(1)
        else:
            change = (self.forward(frames).float() / self.units[-1]).round_()
        return change.clamp_(-LARGEST_CHANGE, LARGEST_CHANGE).char()

    def _in_integers(self, frames: Tensor) -> bool:
        return self._fast and frames.is_cpu and all(self.units.tolist())

    def _in_floats(self, frames: Tensor) -> Tensor:
        maps: Tensor = super().forward(frames)  # type: ignore[no-untyped-call]
        return maps

    def _compile(self, units: list[float]) -> None:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            self._program, self._compiled_for = _Program(*self._parts, units), units
        self._background_levels = self._program(self.background[None]).short()
