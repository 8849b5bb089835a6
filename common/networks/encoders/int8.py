"""A frozen ResNet in 8-bit integers, which gives the same levels on every device.

A CPU with AVX2 runs torch's oneDNN kernels on bytes. A GPU, an export and any other CPU run float
convolutions on the same whole numbers. Neither rounds anything but each layer's result.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pad

from ...types import Array
from .trunk import Block, Normalize, Trunk

LARGEST_WEIGHT = 63  # seven bits: with eight, processors without VNNI overflow
LARGEST_LEVEL = 255
SIGNED_ZERO = 128  # the level of zero in a shortcut, the one map that no ReLU follows
GRID = 2**-15  # float32 holds every multiple of it up to 512, so their sums are exact in any order


def whole_weights(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """A kernel as whole numbers, and the worth of one in each output channel."""
    unit = kernel.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / LARGEST_WEIGHT
    return (kernel / unit).round(), unit


def _on_grid(x: Tensor) -> Tensor:
    return ((x / GRID).round() * GRID).float()


class _Conv:
    """A convolution from levels to levels. Cutting its result off at level 0 is the ReLU."""

    def __init__(
        self, kernel: Tensor, bias: Tensor, stride: int, padding: int, packs: bool
    ) -> None:
        """Rounds a float64 `kernel` and `bias`, which give levels of the output."""
        whole, gain = whole_weights(kernel)
        self._whole = whole.float()
        self._gain, self._bias = _on_grid(gain.flatten()), _on_grid(bias)
        self._geometry = [stride] * 2, [padding] * 2, [1, 1], 1
        if packs:
            packed = torch.ops.onednn.qconv_prepack(
                whole.char().contiguous(), self._gain, 1.0, 0, *self._geometry, None
            )
            self._packed = packed, self._gain, torch.zeros(len(gain), dtype=torch.int64)

    def __call__(self, x: Tensor) -> Tensor:
        if x.is_floating_point():
            return self.levels_of(self.sums(x))
        levels: Tensor = torch.ops.onednn.qconv2d_pointwise(
            x, 1.0, 0, *self._packed, self._bias, *self._geometry, 1.0, 0, None, "none", [], ""
        )
        return levels

    def onto(self, x: Tensor, other: Tensor, share: Tensor) -> Tensor:
        """ReLU(conv(x) + share × other). Bytes are written into the memory of `other`."""
        if x.is_floating_point():
            return _to_levels(self._scaled(self.sums(x)).addcmul_(other, share))
        levels: Tensor = torch.ops.onednn.qconv2d_pointwise.binary(
            x, 1.0, 0, *self._packed, other, self._bias, *self._geometry,
            1.0, 0, None, float(share), 0, "sum", 1.0, "relu", [], "",
        )  # fmt: skip
        return levels

    def sums(self, x: Tensor) -> Tensor:
        """The unscaled convolution, which is exact in float32 and in TF32."""
        return conv2d(x, self._whole, None, *self._geometry)

    def levels_of(self, sums: Tensor) -> Tensor:
        return _to_levels(self._scaled(sums))

    def _scaled(self, sums: Tensor) -> Tensor:
        # A convolution by Fourier's or Winograd's method only comes near the whole numbers.
        return torch.addcmul(self._bias[:, None, None], sums.round_(), self._gain[:, None, None])


def _to_levels(x: Tensor) -> Tensor:
    return x.round_().clamp_(0, LARGEST_LEVEL)


def _rescaled(
    conv: nn.Conv2d, given: Tensor, unit: Tensor, shift: Tensor | int, packs: bool
) -> _Conv:
    """`conv` from levels worth `given` each to levels worth `unit`, plus `shift` of those."""
    kernel, bias = conv.weight.double() * (given / unit), conv.get_parameter("bias").double() / unit
    return _Conv(kernel, bias + shift, conv.stride[0], conv.kernel_size[0] // 2, packs)


class _Block:
    """A residual block from levels to levels."""

    def __init__(self, block: Block, given: Tensor, units: Iterator[Tensor], packs: bool) -> None:
        inner, skipped, zero = next(units), given, 0
        self._first, self._shortcut = _rescaled(block.conv1, given, inner, 0, packs), None
        for conv in block.downsample:
            assert isinstance(conv, nn.Conv2d)
            skipped, zero = next(units), SIGNED_ZERO
            self._shortcut = _rescaled(conv, given, skipped, zero, packs)
        self.unit = next(units)
        self._share = _on_grid(skipped / self.unit)
        self._last = _rescaled(block.conv2, inner, self.unit, -zero * self._share, packs)

    def __call__(self, x: Tensor) -> Tensor:
        other = x if self._shortcut is None else self._shortcut(x)
        return self._last.onto(self._first(x), other, self._share)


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


@cache
def has_byte_kernels() -> bool:
    """Whether torch's private kernels are there, and get a small convolution right."""
    if not torch.cpu.get_capabilities().get("avx2"):
        return False
    levels = torch.arange(64.0).view(1, 4, 4, 4).contiguous(memory_format=torch.channels_last)
    kernel = torch.linspace(-0.1, 0.2, 144, dtype=torch.float64).view(4, 4, 3, 3)
    try:
        conv, share = _Conv(kernel, torch.ones(4).double(), 1, 1, packs=True), torch.tensor(0.5)
        exact, packed = (conv.onto(conv(x), x.clone(), share) for x in (levels, levels.byte()))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.equal(exact, packed.float())


class IntegerTrunk:
    """A trunk compiled for its device: uint8 frames [N, H, W, C] -> levels [N, h, w, c]."""

    def __init__(self, normalize: Normalize, trunk: Trunk, units: Tensor) -> None:
        """Compiles `trunk`, given the worth of a level in each map, in the order they are made."""
        (_, stem), remaining = next(trunk.convolutions()), iter(units.double())
        self._packs = packs = stem.weight.is_cpu and has_byte_kernels()
        # The stem reads pixels as they are, inside a border of the colour that normalises to zero.
        grey, unit = -normalize.shift.double() / normalize.scale, next(remaining)
        kernel = stem.weight.double() * normalize.scale[:, None, None] / unit
        of_grey = torch.mul(*whole_weights(kernel)).sum((2, 3)) @ grey
        self._border = grey.round().byte()
        self._stem = _Conv(
            kernel, stem.get_parameter("bias").double() / unit - of_grey, 2, 0, packs
        )
        self._blocks: list[_Block] = []
        for block in trunk.modules():
            if isinstance(block, Block):
                self._blocks.append(_Block(block, unit, remaining, packs))
                unit = self._blocks[-1].unit

    def __call__(self, frames: Tensor) -> Tensor:
        in_bytes = self._packs and not torch.compiler.is_exporting()
        x = self._stem_in_bytes(frames) if in_bytes else self._stem_in_floats(frames)
        for block in self._blocks:
            x = block(x)
        return x.permute(0, 2, 3, 1)

    def _stem_in_bytes(self, frames: Tensor) -> Tensor:
        count, height, width, _ = frames.shape
        padded = self._border.repeat(width + 6).repeat(count, height + 6, 1)
        padded = padded.unflatten(2, (width + 6, -1))
        padded[:, 3:-3, 3:-3] = frames
        return pool_bytes(self._stem(padded.permute(0, 3, 1, 2)))

    def _stem_in_floats(self, frames: Tensor) -> Tensor:
        border = self._border.float()
        padded = pad(frames.float() - border, (0, 0, 3, 3, 3, 3)) + border
        # No gain is negative, so pooling may come first, and leaves a quarter as much to round.
        return self._stem.levels_of(
            max_pool2d(self._stem.sums(padded.permute(0, 3, 1, 2)), 3, 2, 1)
        )
