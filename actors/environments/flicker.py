"""A batch of environments as the agent meets them: flickering, and with the score kept apart."""

from dataclasses import dataclass

import numpy as np

from ...common.timers import timed
from ...common.types import NO_ACTION, AgentInput, Array
from .vector import VectorEnv


@dataclass(frozen=True, slots=True)
class FinishedEpisodes:
    """The episodes that a step ended."""

    envs: Array  # [E], indices
    final: AgentInput  # [E]
    terminated: Array  # [E]; False at a time limit
    returns: Array  # [E], raw
    lengths: Array  # [E]


class FlickeringEnv:
    """A vector environment whose observations are blanked at random, and whose scores are kept."""

    def __init__(
        self,
        vector_env: VectorEnv,
        count: int,
        flicker: float,
        rng: np.random.Generator,
        repeatable: bool = True,
    ) -> None:
        self.count, self.spaces = count, vector_env.spaces
        self.vector_env, self._flicker = vector_env, flicker
        seeds_rng, self._rng = rng.spawn(2)
        first = vector_env.reset(seeds_rng.integers(2**31 - 1, size=count), repeatable)
        self.inputs = AgentInput(
            self._blank_some(first),
            np.full(count, NO_ACTION),
            np.zeros(count, np.float32),
            vector_env.action_mask,
        )
        self.returns, self.lengths = np.zeros(count), np.zeros(count, np.int64)

    @timed("emulator")
    def step(self, actions: Array) -> FinishedEpisodes | None:
        """Advances every environment. `inputs` then holds what to act on next."""
        result = self.vector_env.step(actions)
        ended = result.terminated | result.truncated
        reward = result.reward.astype(np.float32)
        self.returns += result.reward
        self.lengths += 1
        self.inputs = AgentInput(
            self._blank_some(result.obs),
            np.where(ended, NO_ACTION, actions),
            np.where(ended, 0, reward),
            self.vector_env.action_mask,
        )
        if not ended.any():
            return None
        envs = np.flatnonzero(ended)
        final = AgentInput(
            self._blank_some(result.final_obs), actions[envs], reward[envs], result.final_mask
        )
        finished = FinishedEpisodes(
            envs, final, result.terminated[envs], self.returns[envs], self.lengths[envs]
        )
        self.returns[envs] = self.lengths[envs] = 0
        return finished

    def close(self) -> None:
        self.vector_env.close()

    def _blank_some(self, obs: Array) -> Array:
        if self._flicker:
            obs[self._rng.random(len(obs)) < self._flicker] = 0
        return obs
