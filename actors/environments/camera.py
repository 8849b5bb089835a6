"""One environment, with its true screen at each step."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np

from ...common.notices import notice
from ...common.records import Array
from ...common.settings import Settings
from .masked_ram import MaskedRam
from .simulators import GymSimulator, Outcome, Simulator
from .task import Task


class Camera(Simulator):
    """ALE's vector environment cannot render, so a twin with the colour view plays along."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self._twin: Simulator | None = None
        self._real = task.simulator(settings, 1)
        self.spaces, self._renders = self._real.spaces, False
        self.clear = np.zeros(0)  # the latest observation, without flicker
        if not isinstance(self._real, GymSimulator):
            self._twin = task.simulator(replace(settings, atari_view="rgb"), 1)
        elif isinstance(self._real.envs[0].unwrapped, MaskedRam):
            self._renders = True
        elif "rgb_array" in self._real.envs[0].metadata.get("render_modes", []):
            self._real.close()
            drawn = replace(settings, env_kwargs=settings.env_kwargs | {"render_mode": "rgb_array"})
            self._real = GymSimulator(partial(task.make, drawn), 1, None, settings.action_masks)
            self._renders = True

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        self._colour = self._twin.reset(seeds)[0] if self._twin else None
        return self._kept(self._real.reset(seeds))

    def step(self, actions: Array) -> Outcome:
        self._colour = self._twin.step(actions).obs[0] if self._twin else None
        outcome = self._real.step(actions)
        self._kept(outcome.obs)
        return outcome

    def screen(self) -> Array | None:
        """[H, W, 3], or None if the environment draws none."""
        if self._renders and isinstance(self._real, GymSimulator):
            try:
                return np.asarray(self._real.envs[0].render())
            except gymnasium.error.DependencyNotInstalled as error:
                notice(f"The video shows observations in place of the screen: {error}")
                self._renders = False
        return self._colour

    def close(self) -> None:
        for simulator in filter(None, (self._real, self._twin)):
            simulator.close()

    def _kept(self, obs: Array) -> Array:
        self.clear, self.legal = obs[0].copy(), self._real.legal
        return obs
