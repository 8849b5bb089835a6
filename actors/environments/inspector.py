"""The inspection of what only an environment's raw observations, masks and wrappers show."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from ...common.errors import DrqnError
from ...common.types import Array
from .actions import find_mask
from .vector import Env, GymVectorEnv


class Inspector(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A wrapper that fills `findings` with fields of a profile."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.findings = findings = dict[str, Any]()
        self._first: list[Array] = []
        self._changes: dict[int, Array] = {}  # of each part: which numbers moved, and visibly so
        while isinstance(env, gymnasium.Wrapper):
            if hasattr(env, "obs_rms") or hasattr(env, "return_rms"):
                findings["normalizer"] = type(env).__name__
            env = env.env
        findings["draws"] = "rgb_array" in self.metadata.get("render_modes", [])
        findings["declared"] = tuple(
            " ".join(str(space).split())[:200]
            for space in (self.observation_space, self.action_space)
        )

    def note(self, obs: Any, info: Any) -> None:
        if find_mask(self.env, obs, info) is not None:
            self.findings["offers_masks"] = True
        boxes = list(_boxes(self.observation_space, obs))
        self._first = self._first or [values.copy() for _, values in boxes]
        for part, ((box, values), first) in enumerate(zip(boxes, self._first, strict=True)):
            rounded = values.astype(np.float32)
            if not ((box.low.astype("f") <= rounded) & (rounded <= box.high.astype("f"))).all():
                self.findings.setdefault("stray", " ".join(str(obs).split())[:120])
            if values.itemsize > rounded.itemsize:
                moved, shows = self._changes.setdefault(part, np.zeros((2, *values.shape), bool))
                moved |= ~np.isclose(values, first, rtol=1e-13, atol=0)
                shows |= rounded != first.astype(np.float32)

    def loses_digits(self) -> bool:
        """Whether an input has changed, but never by enough for float32 to show it."""
        return any((moved & ~shows).any() for moved, shows in self._changes.values())


def _boxes(space: gymnasium.Space[Any], obs: Any) -> Iterator[tuple[gymnasium.spaces.Box, Array]]:
    match space:
        case gymnasium.spaces.Box():
            yield space, np.asarray(obs).reshape(space.shape or 1)
        case gymnasium.spaces.Dict() | gymnasium.spaces.Tuple():
            named = isinstance(space.spaces, dict)
            for key in space.spaces if named else range(len(space.spaces)):
                yield from _boxes(space[key], obs[key])  # type: ignore[index]


class InspectedVectorEnv(GymVectorEnv):
    """One inspected environment, whose wrapper is shown each raw observation."""

    def _see(self, env: Env, raw: Any, info: Any) -> tuple[Array, Any]:
        sight = super()._see(env, raw, info)
        assert isinstance(env, Inspector)
        env.note(raw, info)
        return sight

    def findings(self) -> dict[str, Any]:
        (env,) = self.envs
        assert isinstance(env, Inspector)
        if env.loses_digits():
            raise DrqnError(
                "An input changes only in digits that float32 cannot hold, so the network would "
                "not see it change; subtract its offset in the environment."
            )
        return env.findings
