"""One environment, with its true screen at each step."""

from dataclasses import replace

import gymnasium
import numpy as np

from ...common.config.settings import Settings
from ...common.log import log
from ...common.types import Array
from .atari import AleVectorEnv
from .factory import EnvFactory
from .vector import StepResult, VectorEnv


class RenderingEnv(VectorEnv):
    """One environment that renders. ALE's batch cannot, so a twin in colour plays along."""

    def __init__(self, factory: EnvFactory, settings: Settings, draws: bool) -> None:
        """Makes the environment, in the render mode `rgb_array` if it `draws`."""
        if draws:
            kwargs = settings.env_kwargs | {"render_mode": "rgb_array"}
            settings = replace(settings, env_kwargs=kwargs)
        self._real, self._twin = factory.vector_env(settings, 1), None
        if isinstance(self._real, AleVectorEnv):
            self._twin = factory.vector_env(replace(settings, atari_view="rgb"), 1)
        self.spaces = self._real.spaces
        self._renders = draws or (factory.is_atari and not self._twin)
        self.clear = np.zeros(0)  # the latest observation, without flicker

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        self._colour = self._twin.reset(seeds)[0] if self._twin else None
        return self._kept(self._real.reset(seeds))

    def step(self, actions: Array) -> StepResult:
        self._colour = self._twin.step(actions).obs[0] if self._twin else None
        result = self._real.step(actions)
        self._kept(result.obs)
        return result

    def render(self) -> Array | None:
        """The screen as bytes [H, W, 3] or [H, W], or None if the environment draws none."""
        if self._renders:
            try:
                return _as_bytes(self._real.render())
            except gymnasium.error.DependencyNotInstalled as error:
                log(f"The video shows observations in place of the screen: {error}")
                self._renders = False
        return self._colour

    def close(self) -> None:
        for vector_env in filter(None, (self._real, self._twin)):
            vector_env.close()

    def _kept(self, obs: Array) -> Array:
        self.clear, self.action_mask = obs[0].copy(), self._real.action_mask
        return obs


def _as_bytes(drawn: object) -> Array | None:
    if drawn is None:
        return None
    screen = np.asarray(drawn)
    if screen.dtype.kind in "fb" and screen.max() <= 1:
        screen = 255 * screen
    return np.asarray(screen.clip(0, 255), np.uint8).squeeze()
