"""From Gymnasium's spaces to the arrays that a network takes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ...common.errors import DrqnError
from ...common.records import Array, Spaces

SMALLEST_IMAGE = 36  # pixels a side; the Nature CNN needs as many
MOST_CHANNELS = 16


def _describe(space: Space[Any]) -> dict[str, Any]:
    """As JSON, so that a saved policy can read observations without the environment's code."""
    match space:
        case spaces.Box() | spaces.MultiBinary():
            return {"kind": "array", "shape": list(space.shape)}
        case spaces.Discrete():
            return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "multi", "n": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.Tuple():
            return {"kind": "tuple", "parts": [_describe(part) for part in space.spaces]}
        case spaces.Dict():
            return {"kind": "dict", "parts": [[k, _describe(v)] for k, v in space.spaces.items()]}
    raise DrqnError(f"Observations of type {type(space).__name__} are not supported.")


def _rebuild(source: dict[str, Any]) -> Space[Any]:
    match source["kind"]:
        case "array":
            return spaces.Box(-np.inf, np.inf, source["shape"], np.float32)
        case "discrete":
            return spaces.Discrete(source["n"], start=source["start"])
        case "multi":
            return spaces.MultiDiscrete(source["n"], start=source["start"])
        case "tuple":
            return spaces.Tuple(map(_rebuild, source["parts"]))
    return spaces.Dict([(key, _rebuild(part)) for key, part in source["parts"]])


def _image_shape(space: Space[Any]) -> tuple[int, ...] | None:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
        return None
    shape = (*space.shape, 1) if len(space.shape) == 2 else space.shape
    for candidate in (shape, shape[1:] + shape[:1]) if len(shape) == 3 else ():
        if min(candidate[:2]) >= SMALLEST_IMAGE and candidate[2] <= MOST_CHANNELS:
            return candidate
    return None


def read_spaces(observation: Space[Any], action: Space[Any]) -> Spaces:
    if not isinstance(action, spaces.Discrete):
        kind = "continuous" if isinstance(action, spaces.Box) else type(action).__name__
        raise DrqnError(
            f"This environment has {kind} actions, and Q-learning needs a Discrete action space."
        )
    source = _describe(observation)
    shape = _image_shape(observation) or (spaces.flatdim(observation),)
    return Spaces(shape, int(action.n), int(action.start), source)


class ObservationReader:
    """Images become [H, W, C]. All else becomes a flat vector, with discrete parts one-hot."""

    def __init__(self, seen: Spaces) -> None:
        self._shape, self._dtype = seen.obs_shape, seen.obs_dtype
        self._space = _rebuild(seen.source)
        self._arrange: Callable[[Any], Any] = partial(spaces.flatten, self._space)
        if seen.is_image:
            self._arrange = self._channels_last
        elif seen.source["kind"] == "array":
            self._arrange = lambda obs: np.asarray(obs).ravel()  # the same, much faster

    def __call__(self, obs: Any) -> Array:
        array = self._arrange(obs)
        if array.shape != self._shape:
            expected = self._space.shape or self._space
            raise DrqnError(f"An observation does not fit its space, which is {expected}.")
        return np.array(array, self._dtype, order="C")

    def _channels_last(self, obs: Any) -> Array:
        image = np.atleast_3d(obs)
        return image if image.shape == self._shape else np.moveaxis(image, 0, -1)
