"""Actions and action masks, between the network's numbering and the environment's own."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from ...common.errors import DrqnError
from ...common.types import MOST_ACTIONS, MOST_COMBINATIONS, Array, Spaces, strides

MASK = "action_mask"
BINS = 7  # unless --action-bins is given; odd, so that the middle of a range is among them
UNBOUNDED = 1e18  # a bound that only stands for infinity
UNDECIDED = "undecided"  # the --mask-layout while a new run's environment is profiled


def describe_actions(space: Space[Any], bins: int | None) -> tuple[int, int, dict[str, Any]]:
    """A space's number of actions, its first, and its parts. Each combination is one action."""
    if isinstance(space, spaces.Discrete):
        return int(space.n), int(space.start), {}
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), np.int8)
    if isinstance(space, spaces.MultiDiscrete):
        joint = {"n": space.nvec.tolist(), "start": space.start.tolist()}
    elif isinstance(space, spaces.Box):
        joint = _cut(space, bins or BINS)
    else:
        raise DrqnError(
            f"This environment has {type(space).__name__} actions, and Q-learning needs Discrete, "
            "MultiDiscrete, MultiBinary or Box ones."
        )
    sizes = np.ravel(joint["n"])
    if np.log2(sizes).sum() > math.log2(MOST_COMBINATIONS):
        mend = "; lower --action-bins" if "low" in joint else ""
        raise DrqnError(f"This environment's actions have over 2**62 combinations{mend}.")
    return math.prod(sizes.tolist()), 0, joint | {"dtype": str(space.dtype)}


def _cut(space: spaces.Box, bins: int) -> dict[str, Any]:
    """Evenly spaced values for each number of a Box, with its bounds among them."""
    low, high = space.low.astype(float), space.high.astype(float)
    if not (np.maximum(abs(low), abs(high)) < UNBOUNDED).all():
        raise DrqnError(
            "This environment's actions have no bounds to cut into bins; give its Box finite ones."
        )
    distinct = np.where(low < high, bins, 1) if space.dtype.kind == "f" else high - low + 1
    sizes = np.minimum(bins, distinct).astype(int)
    return {"n": sizes.tolist(), "low": low.tolist(), "high": high.tolist()}


def part_values(seen: Spaces) -> Array:
    """The environment's number for each value of each part of an action, as [P, most values]."""
    joint, sizes = seen.joint, np.array(seen.part_sizes)[:, None]
    steps = np.minimum(np.arange(sizes.max()), sizes - 1)
    if "start" in joint:
        return np.asarray(np.ravel(joint["start"])[:, None] + steps, joint["dtype"])
    low, high = (np.ravel(joint[bound])[:, None] for bound in ("low", "high"))
    values = (low + (high - low) * steps / np.maximum(1, sizes - 1)).clip(low, high)
    whole = np.dtype(joint["dtype"]).kind != "f"
    return np.asarray(values.round() if whole else values, joint["dtype"])


class ActionWriter:
    """Turns the network's choices [N] into the environment's actions [N, ...]."""

    def __init__(self, seen: Spaces) -> None:
        self._first, self._values = seen.first_action, part_values(seen) if seen.joint else None
        self._sizes, self._strides = np.array(seen.part_sizes), np.array(strides(seen.part_sizes))
        self._shape = np.shape(seen.joint.get("n", 0))

    def __call__(self, choices: Array) -> Array:
        if self._values is None:
            return choices + self._first
        parts = choices[:, None] // self._strides % self._sizes
        return np.reshape(self._values[np.arange(len(self._sizes)), parts], (-1, *self._shape))


def mask_within(obs: Any) -> Any:
    return obs.get(MASK) if isinstance(obs, Mapping) else None


def find_mask(env: gymnasium.Env[Any, Any], obs: Any, info: Mapping[str, Any] | None) -> Any:
    """The mask as Gymnasium, PettingZoo or sb3-contrib hands it over, or None if there is none."""
    if info and MASK in info:
        return info[MASK]
    if (mask := mask_within(obs)) is not None:
        return mask
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None


def legal_actions(seen: Spaces, mask: Any, layout: str = "parts") -> Array:
    """Which actions [A] a mask allows. One that allows nothing allows everything.

    It has an entry for each action or for each part's values. If both would fit, `layout` decides.
    """
    if seen.num_actions > MOST_ACTIONS:
        raise DrqnError(
            f"Masks need a value for each combination of an action's parts, and there are over "
            f"{MOST_ACTIONS:,}; give --no-action-masks."
        )
    if mask is None:
        return np.ones(seen.num_actions, bool)
    flat, sizes = _flatten(mask), np.ravel(seen.joint.get("n", seen.num_actions))
    by_parts = len(flat) == sizes.sum()
    # A tuple with a mask for each part is Gymnasium's own form.
    if by_parts and len(flat) == seen.num_actions and len(sizes) > 1 and not _is_split(mask):
        if layout == UNDECIDED:
            raise DrqnError(
                "This environment's mask could have an entry for each value of each part of an "
                "action, or for each combination; choose with --mask-layout parts or combinations."
            )
        by_parts = layout == "parts"
    if by_parts:
        flat = reduce(np.multiply.outer, np.split(flat, sizes.cumsum()[:-1])).ravel()
    if len(flat) != seen.num_actions:
        raise DrqnError(f"An action mask has {len(flat)} entries, not {sizes.sum()}.")
    return flat if flat.any() else ~flat


def _is_split(mask: Any) -> bool:
    return isinstance(mask, tuple) and not np.isscalar(mask[0])


def _flatten(mask: Any) -> Array:
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(part) for part in mask])
    flat = np.ravel(mask)
    if (flat < 0).any():  # as in a mask that is added to logits, where it is 0 that allows
        raise DrqnError("An action mask must hold 1 for a legal action and 0 for any other.")
    return np.asarray(flat != 0)
