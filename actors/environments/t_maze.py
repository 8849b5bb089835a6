"""The passive T-maze of Ni, Ma, Eysenbach and Bacon (2023), a test of memory alone."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...common.types import Array

MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))  # right, up, left, down


class PassiveTMaze(gymnasium.Env[Array, int]):
    """A corridor of `length` steps, at whose end the agent must turn as the first step showed.

    An episode has just enough steps for that. The right turn pays 1, and each earlier step on
    which the agent is behind costs 1 / `length`. So without memory it can score 0.5.
    """

    def __init__(self, length: int = 250) -> None:
        if not isinstance(length, int) or length < 1:
            raise ValueError(f"length must be a whole number above 0, not {length!r}")
        self._length, self._x, self._steps, self._goal = length, 0, 0, 1
        self.action_space = spaces.Discrete(len(MOVES))  # type: ignore[assignment]
        self.observation_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._x, self._steps, self._goal = 0, 0, int(self.np_random.choice([-1, 1]))
        return np.array([0, self._goal], np.float32), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        forward, turn = MOVES[action]
        side = turn * (self._x == self._length)
        self._x, self._steps = min(max(0, self._x + forward), self._length), self._steps + 1
        ended = self._steps > self._length
        reward = float(side == self._goal) if ended else -(self._x < self._steps) / self._length
        return np.array([self._x == self._length, side], np.float32), reward, ended, False, {}


gymnasium.register("drqn/PassiveTMaze-v0", f"{__name__}:PassiveTMaze")
