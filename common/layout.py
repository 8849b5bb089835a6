"""Where each part of an observation lies in the flat vector that a network takes.

A space is described as JSON, so that a saved policy can read observations without the
environment's code. The layout is Gymnasium's `flatten`, but for text, which is one-hot here.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Source = dict[str, Any]

WORD_BUCKETS = 64
UNLIKE = 30  # times the range of one row or column, which that of a whole picture stays within


class Leaf(NamedTuple):
    """A part of an observation that has no parts, and its offset in the flat vector."""

    offset: int
    source: Source
    path: tuple[Any, ...]  # the keys and indices that lead to it in an observation


def size(source: Source) -> int:
    match source["kind"]:
        case "array":
            return int(math.prod(source["shape"]))
        case "discrete" | "multi":
            return int(np.sum(source["n"]))
        case "text":
            return int(source["length"] * len(source["characters"]))
        case "words":
            return WORD_BUCKETS
        case "one-of":  # which part, and then room for each
            return len(source["parts"]) + sum(map(size, source["parts"]))
    return sum(size(part) for _, part in _parts(source))


def leaves(source: Source, offset: int = 0, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if source["kind"] not in ("tuple", "dict"):
        yield Leaf(offset, source, path)
        return
    for key, part in _parts(source):
        yield from leaves(part, offset, (*path, key))
        offset += size(part)


def _parts(source: Source) -> Any:
    return source["parts"] if source["kind"] == "dict" else enumerate(source["parts"])


def picture_axis(source: Source, smallest: int) -> int | None:
    """The first of the two neighbouring axes that make an array a picture, if any do."""
    shape = source["shape"] if source["kind"] == "array" else []
    sides = [min(shape[axis : axis + 2]) for axis in range(len(shape) - 1)]
    return sides.index(max(sides)) if sides and max(sides) >= smallest else None


def is_picture(cells: NDArray[Any], axis: int) -> bool:
    """Whether a sample [N, ...] of an array is alike along `axis` and the next, as no table is."""
    grid = np.moveaxis(cells, (axis + 1, axis + 2), (1, 2))
    for channel in np.moveaxis(grid.reshape(*grid.shape[:3], -1), 3, 0):
        spans = np.ptp(channel.astype(float), axis=0)
        lines = np.concatenate([spans.max(0), spans.max(1)])
        if spans.any() and np.ptp(channel[:, spans > 0]) > UNLIKE * lines[lines > 0].min():
            return False
    return True
