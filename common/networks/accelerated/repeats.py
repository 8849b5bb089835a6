"""Convolutions that compute each distinct window of a batch once.

Most of a game's screen is background, and the rest repeats from frame to frame. So a layer's maps
are held as a table of distinct cells, and a convolution is one product over the distinct windows
of the table before. The values and gradients are those of the plain layers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear

from ...types import Array

# Past either share, looking for repeats costs more than it saves.
MOST_FOREGROUND = 0.4  # of the cells, that are not zero
MOST_WORK = 0.6  # of the plain layers' multiplications


class Repeats(NamedTuple):
    """A batch of maps as tables of their distinct cells. Row 0 of each is the background's."""

    cells: Tensor  # [U, C], of the input
    windows: list[Tensor]  # for each layer: [its table's rows, taps], into the table before
    maps: Tensor  # [N, h × w], into the last table


def _rounded_up(rows: int) -> int:
    """The rows, raised by an eighth at most, since each size of table costs a set of kernels."""
    return rows + -rows % (1 << max(0, rows.bit_length() - 4))


class _Gather(torch.autograd.Function):
    """A look-up, ([U, C], [..., K]) -> [..., K × C]. torch's would add up gradients in bf16."""

    @staticmethod
    def forward(context: Any, table: Tensor, index: Tensor) -> Tensor:
        context.index, context.rows = index.numpy().ravel(), len(table)
        return table.index_select(0, index.flatten()).view(*index.shape[:-1], -1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        index, (gradient,) = context.index.astype(np.min_scalar_type(context.rows)), gradients
        uses = np.bincount(index, minlength=context.rows)
        order, starts = map(torch.from_numpy, (index.argsort(kind="stable"), uses.cumsum() - uses))
        return embedding_bag(order, gradient.reshape(len(index), -1), starts, mode="sum"), None


gather = _Gather.apply


def _fingerprints(rows: Array) -> Array:
    """A hash of each row, which two rows of small numbers share with a chance below 2⁻³²."""
    factors = np.random.default_rng(0).integers(2**64, size=rows.shape[-1], dtype=np.uint64)
    return np.asarray(np.einsum("...i,i", rows, factors))


def _tabulate(rows: Array, places: Array, count: int) -> tuple[Array, Array]:
    """The distinct `rows`, which lie at `places` among `count` zeros, and each place's index."""
    distinct, inverse = np.unique(_fingerprints(rows), return_inverse=True)
    table = np.zeros((_rounded_up(1 + len(distinct)), rows.shape[1]), rows.dtype)
    numbers, examples = np.zeros(count, np.uint32), np.empty(len(distinct), np.intp)
    numbers[places], examples[inverse] = inverse + 1, np.arange(len(rows))
    table[1 : 1 + len(distinct)] = rows[examples]
    return table, numbers


def _windows(maps: Array, conv: nn.Conv2d) -> tuple[Array, Array]:
    (size, _), (stride, _) = conv.kernel_size, conv.stride
    windows = sliding_window_view(maps, (size, size), (1, 2))[:, ::stride, ::stride]
    seen = np.zeros(windows.shape[:3], np.uint32)
    for row, column in np.ndindex(size, size):
        seen |= windows[..., row, column]
    places = np.flatnonzero(seen != 0)
    rows = windows[np.unravel_index(places, seen.shape)].reshape(len(places), size * size)
    table, numbers = _tabulate(rows, places, seen.size)
    return table, numbers.reshape(seen.shape)


def find_repeats(features: Tensor, convs: Sequence[nn.Conv2d]) -> Repeats | None:
    """The repeats in [N, C, H, W] for unpadded square convolutions, or None if they are few."""
    cells = features.permute(0, 2, 3, 1).contiguous()
    words = cells.view(torch.int32).flatten(0, 2).numpy().view(np.uint32)
    foreground, moved = np.zeros(len(words), bool), words.view(np.uint64) != 0
    if np.count_nonzero(moved) > MOST_FOREGROUND * moved.size:
        return None
    foreground[np.flatnonzero(moved) // moved.shape[1]] = True
    places = np.flatnonzero(foreground)
    first, maps = _tabulate(words[places], places, len(words))
    maps, tables, work, plain_work = maps.reshape(cells.shape[:3]), [], 0, 0
    for conv in convs:
        table, maps = _windows(maps, conv)
        tables.append(torch.from_numpy(table.view(np.int32)))
        work += len(table) * conv.weight.numel()
        plain_work += maps.size * conv.weight.numel()
    if work > MOST_WORK * plain_work:
        return None
    last = torch.from_numpy(maps.view(np.int32)).flatten(1)
    return Repeats(torch.from_numpy(first.view(np.int32)).view(features.dtype), tables, last)


class RepeatAwareConvs(nn.Sequential):
    """The Nature CNN's layers, which also take a batch as its `Repeats`."""

    @property
    def convs(self) -> list[nn.Conv2d]:
        return [layer for layer in self if isinstance(layer, nn.Conv2d)]

    def forward(self, features: Tensor | Repeats) -> Tensor:
        if not isinstance(features, Repeats):
            return super().forward(features)  # type: ignore[no-untyped-call, no-any-return]
        table = features.cells
        for conv, windows in zip(self.convs, features.windows, strict=True):
            kernel = conv.weight.permute(0, 2, 3, 1).flatten(1)
            table = linear(gather(table, windows), kernel, conv.bias).relu_()
        return gather(table, features.maps)  # type: ignore[no-any-return]
