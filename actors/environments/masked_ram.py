"""An Atari game seen through its RAM, of which some bytes are hidden at each step."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.env import AtariEnv

from ...common.records import Array
from .simulators import MOST_NO_OPS


class MaskedRam(gymnasium.Env[Array, int]):
    def __init__(
        self, game: str, masked_bytes: int = 20, sticky: float = 0.25, frame_skip: int = 4
    ) -> None:
        self._console = AtariEnv(
            game, obs_type="ram", frameskip=frame_skip, repeat_action_probability=sticky
        )
        self._masked_bytes, self._most_no_ops = masked_bytes, MOST_NO_OPS // frame_skip
        self.observation_space = self._console.observation_space
        self.action_space = self._console.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        ram, _ = self._console.reset(seed=seed)
        for _ in range(self.np_random.integers(self._most_no_ops + 1)):
            ram, *_ = self._console.step(0)
        return self._mask(ram), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        ram, reward, terminated, truncated, _ = self._console.step(action)
        return self._mask(ram), reward, terminated, truncated, {}

    def render(self) -> Any:
        return self._console.ale.getScreenRGB()

    def _mask(self, ram: Array) -> Array:
        masked = np.array(ram)
        masked[self.np_random.permutation(len(ram))[: self._masked_bytes]] = 0
        return masked
