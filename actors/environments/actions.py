"""From a network's choice among A to an environment's action, and back from its masks."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from ...common.errors import DrqnError
from ...common.records import MOST_ACTIONS, Array, Spaces

MASK = "action_mask"


def describe_actions(space: Space[Any]) -> tuple[int, int, dict[str, Any]]:
    """Their number, the first, and their parts. Each combination of parts is one action."""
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
    """[N] -> [N, ...]."""
    if not seen.joint:
        return choices + seen.first_action
    sizes, start = np.array(seen.joint["n"]), np.array(seen.joint["start"])
    parts = np.stack(np.unravel_index(choices, sizes.ravel().tolist()), -1)
    return np.asarray(parts.reshape(len(choices), *sizes.shape) + start, seen.joint["dtype"])


def mask_within(obs: Any) -> Any:
    return obs.get(MASK) if isinstance(obs, Mapping) else None


def find_mask(env: gymnasium.Env[Any, Any], obs: Any, info: Mapping[str, Any]) -> Any:
    """As Gymnasium, PettingZoo or sb3-contrib hands it over; None if there is none."""
    if MASK in info:
        return info[MASK]
    if (mask := mask_within(obs)) is not None:
        return mask
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None


def legal_actions(seen: Spaces, mask: Any) -> Array:
    """[A]. A mask has an entry for each action or, for actions with parts, for each part's values.

    One that allows nothing, as at the end of a game, allows everything.
    """
    if mask is None:
        return np.ones(seen.num_actions, bool)
    flat, sizes = _flatten(mask), np.ravel(seen.joint.get("n", seen.num_actions))
    if len(flat) == sizes.sum():
        flat = reduce(np.multiply.outer, np.split(flat, sizes.cumsum()[:-1])).ravel()
    if len(flat) != seen.num_actions:
        raise DrqnError(f"An action mask has {len(flat)} entries, not {sizes.sum()}.")
    return flat if flat.any() else ~flat


def _flatten(mask: Any) -> Array:
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(part) for part in mask])
    return np.asarray(np.ravel(mask) != 0)
