"""Actions and action masks, between the network's numbering and the environment's own."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from ...common.errors import DrqnError
from ...common.types import MOST_ACTIONS, Array, Spaces

MASK = "action_mask"
UNDECIDED = "undecided"  # the --mask-layout while a new run's environment is profiled


def describe_actions(space: Space[Any]) -> tuple[int, int, dict[str, Any]]:
    """A space's number of actions, its first, and its parts. Each combination is one action."""
    if isinstance(space, spaces.Discrete):
        return int(space.n), int(space.start), {}
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), np.int8)
    if not isinstance(space, spaces.MultiDiscrete):
        kind = "continuous" if isinstance(space, spaces.Box) else type(space).__name__
        raise DrqnError(
            f"This environment has {kind} actions, and Q-learning needs Discrete, MultiDiscrete "
            "or MultiBinary ones."
        )
    if (count := math.prod(space.nvec.ravel().tolist())) > MOST_ACTIONS:
        raise DrqnError(
            f"The parts of this environment's actions have over {MOST_ACTIONS:,} combinations, "
            "and Q-learning needs a value for each."
        )
    joint = {"n": space.nvec.tolist(), "start": space.start.tolist(), "dtype": str(space.dtype)}
    return count, 0, joint


def env_actions(seen: Spaces, choices: Array) -> Array:
    """The environment's actions for the network's choices. [N] -> [N, ...]."""
    if not seen.joint:
        return choices + seen.first_action
    sizes, start = np.array(seen.joint["n"]), np.array(seen.joint["start"])
    parts = np.stack(np.unravel_index(choices, sizes.ravel().tolist()), -1)
    return np.asarray(parts.reshape(len(choices), *sizes.shape) + start, seen.joint["dtype"])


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
