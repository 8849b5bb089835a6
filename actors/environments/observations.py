"""The conversion of Gymnasium's observations to the arrays that a network takes."""

import zlib
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ...common import layout
from ...common.errors import DrqnError, describe
from ...common.layout import Source
from ...common.types import Array, Spaces
from .actions import describe_actions

SMALLEST_IMAGE = 36  # pixels a side; the Nature CNN needs as many
MOST_CHANNELS = 16
MINIGRID_CODES = (11, 6, 3)  # of a cell's object, colour and state
MISFITS = (LookupError, TypeError, ValueError)

Writer = Callable[[Array, Any], None]  # puts a part of an observation into its zeroed place


def _describe(space: Space[Any]) -> Source:
    match space:
        case spaces.Box() | spaces.MultiBinary():
            return {"kind": "array", "shape": list(space.shape)}
        case spaces.Discrete():
            return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "multi", "n": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.Text():
            characters = "".join(sorted(space.character_set))
            return {"kind": "text", "length": space.max_length, "characters": characters}
        case spaces.OneOf():
            return {"kind": "one-of", "parts": [_describe(part) for part in space.spaces]}
        case spaces.Tuple():
            return {"kind": "tuple", "parts": [_describe(part) for part in space.spaces]}
        case spaces.Dict():
            parts = [[key, _describe(part)] for key, part in _with_symbols(space).items()]
            return {"kind": "dict", "parts": parts}
    if _is_mission(space):
        return {"kind": "words"}
    raise DrqnError(
        f"Observations of type {type(space).__name__} have no fixed size; "
        "pad them to one with --wrappers."
    )


def _is_mission(space: object) -> bool:
    return type(space).__name__ == "MissionSpace"


def _with_symbols(space: spaces.Dict) -> dict[str, Space[Any]]:
    """A space's parts, with MiniGrid's grid as the symbols that it holds and not as pixels."""
    parts = dict(space.spaces)
    if _is_mission(parts.get("mission")) and "image" in parts:
        shape = parts["image"].shape or ()
        if shape[-1:] == (3,) and max(shape) < SMALLEST_IMAGE:
            parts["image"] = spaces.MultiDiscrete(np.broadcast_to(MINIGRID_CODES, shape))
    return parts


def _image_shape(space: Space[Any]) -> tuple[int, ...] | None:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
        return None
    shape = (*space.shape, 1) if len(space.shape) == 2 else space.shape
    for candidate in (shape, shape[1:] + shape[:1]) if len(shape) == 3 else ():
        if min(candidate[:2]) >= SMALLEST_IMAGE and candidate[2] <= MOST_CHANNELS:
            return candidate
    return None


def read_spaces(observation: Space[Any], action: Space[Any], bins: int | None = None) -> Spaces:
    (count, first, joint), source = describe_actions(action, bins), _describe(observation)
    return Spaces(_image_shape(observation) or (layout.size(source),), count, first, source, joint)


def _leaf_writer(source: Source) -> Writer:
    def array(out: Array, value: Any) -> None:
        out[:] = np.asarray(value).reshape(len(out))

    def discrete(out: Array, value: Any) -> None:
        if (index := np.asarray(value).item() - source["start"]) not in range(len(out)):
            raise ValueError(f"{value} is not a whole number within its range")
        out[int(index)] = 1

    def multi(out: Array, value: Any) -> None:
        given = np.asarray(value)
        if given.dtype.kind == "f" and (given % 1).any():
            raise ValueError("a value is not a whole number")
        indices = given.astype(np.int64).reshape(len(counts)) - starts
        if (indices.view(np.uint64) >= counts).any():  # a negative one has wrapped round
            raise ValueError("a value is out of range")
        out[offsets + indices] = 1

    def text(out: Array, value: str) -> None:
        indices = [source["characters"].index(character) for character in value]
        out.reshape(source["length"], -1)[range(len(indices)), indices] = 1

    def words(out: Array, value: str) -> None:
        """Words and pairs of them, hashed."""
        split = value.split()
        for phrase in (*split, *map(" ".join, pairwise(split))):
            out[zlib.crc32(phrase.encode()) % len(out)] = 1

    def one_of(out: Array, value: Any) -> None:
        which, parts = int(value[0]), source["parts"]
        out[which] = 1
        _writer(parts[which])(out[len(parts) + sum(map(layout.size, parts[:which])) :], value[1])

    if source["kind"] == "multi":
        sizes, starts = np.ravel(source["n"]), np.ravel(source["start"])
        counts, offsets = sizes.astype(np.uint64), sizes.cumsum() - sizes
    writers = {"array": array, "discrete": discrete, "multi": multi, "text": text, "words": words}
    return (writers | {"one-of": one_of})[source["kind"]]


def _writer(source: Source) -> Writer:
    leaves = [
        (slice(offset, offset + layout.size(leaf)), path, _leaf_writer(leaf))
        for offset, leaf, path in layout.leaves(source)
    ]

    def write(out: Array, obs: Any) -> None:
        for place, path, write_leaf in leaves:
            write_leaf(out[place], reduce(getitem, path, obs))

    return write


class ObservationReader:
    """Turns an image into [H, W, C], and all else into a vector with discrete parts one-hot."""

    def __init__(self, seen: Spaces) -> None:
        self._source, self._shape, self._dtype = seen.source, seen.obs_shape, seen.obs_dtype
        if layout.size(seen.source) != np.prod(seen.obs_shape):
            raise DrqnError("The description of the observations does not fit their size.")
        self._write = self._channels_last if seen.is_image else _writer(seen.source)

    def __call__(self, obs: Any) -> Array:
        array = np.zeros(self._shape, self._dtype)
        try:
            self._write(array, obs)
        except MISFITS as error:
            raise _misfit(error) from error
        return array

    def batch(self, obs: Any) -> Array | None:
        """A vector environment's observations as one array, or None for a single observation."""
        _, leaf, path = next(layout.leaves(self._source))
        try:
            first = reduce(getitem, path, obs)
            if leaf["kind"] == "one-of":
                single = np.isscalar(first[0])
            else:
                single = np.ndim(first) <= len(leaf.get("shape", np.shape(leaf.get("n", 0))))
            if len(self._shape) == 3:  # a grey image may come without its channel
                single = single and np.size(first) == np.prod(self._shape)
            if single:
                return None
            return np.array([self(_member(self._source, obs, i)) for i in range(len(first))])
        except MISFITS as error:
            raise _misfit(error) from error

    def _channels_last(self, out: Array, obs: Any) -> None:
        image = np.atleast_3d(obs)
        image = image if image.shape == self._shape else np.moveaxis(image, 0, -1)
        if image.shape != self._shape:
            raise ValueError(f"its shape is {np.shape(obs)}, not {tuple(self._source['shape'])}")
        if image.dtype != np.uint8:
            _check_pixels(image)
        out[:] = image


def _check_pixels(image: Array) -> None:
    low, high = image.min(), image.max()
    if not 0 <= low <= high <= 255 or (high <= 1 and (image % 1).any()):
        raise ValueError(
            f"its space holds bytes, and its pixels are {image.dtype} from {low:.3g} to "
            f"{high:.3g}; give pixels from 0 to 255, or declare a Box of floats"
        )


def _misfit(error: Exception) -> DrqnError:
    return DrqnError(f"An observation does not fit its space ({describe(error)}).")


def _member(source: Source, batch: Any, index: int) -> Any:
    if source["kind"] == "dict":
        return {key: _member(part, batch[key], index) for key, part in source["parts"]}
    if source["kind"] == "tuple":
        return [_member(part, batch[at], index) for at, part in enumerate(source["parts"])]
    return batch[index]
