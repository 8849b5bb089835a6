"""A batch of environments as the agent meets them: flickering, and with the score kept apart."""

from dataclasses import dataclass

import numpy as np

from ...common.records import NO_ACTION, Array, Percepts
from .simulators import Simulator


@dataclass(frozen=True, slots=True)
class Endings:
    """The episodes that a step ended."""

    envs: Array  # [E], indices
    final: Percepts  # [E]
    terminated: Array  # [E]; False at a time limit
    returns: Array  # [E], raw
    lengths: Array  # [E]


class Arena:
    def __init__(
        self,
        simulator: Simulator,
        count: int,
        flicker: float,
        rng: np.random.Generator,
        repeatable: bool = True,
    ) -> None:
        self.count, self.spaces = count, simulator.spaces
        self.simulator, self._flicker = simulator, flicker
        seeds_rng, self._rng = rng.spawn(2)
        first = simulator.reset(seeds_rng.integers(2**31 - 1, size=count), repeatable)
        self.percepts = Percepts(
            self._blank_some(first),
            np.full(count, NO_ACTION),
            np.zeros(count, np.float32),
            simulator.legal,
        )
        self.returns, self.lengths = np.zeros(count), np.zeros(count, np.int64)

    def step(self, actions: Array) -> Endings | None:
        """Advance every environment. `percepts` then holds what to act on next."""
        outcome = self.simulator.step(actions)
        ended = outcome.terminated | outcome.truncated
        reward = outcome.reward.astype(np.float32)
        self.returns += outcome.reward
        self.lengths += 1
        self.percepts = Percepts(
            self._blank_some(outcome.obs),
            np.where(ended, NO_ACTION, actions),
            np.where(ended, 0, reward),
            self.simulator.legal,
        )
        if not ended.any():
            return None
        envs = np.flatnonzero(ended)
        final = Percepts(
            self._blank_some(outcome.final_obs), actions[envs], reward[envs], outcome.final_legal
        )
        endings = Endings(
            envs, final, outcome.terminated[envs], self.returns[envs], self.lengths[envs]
        )
        self.returns[envs] = self.lengths[envs] = 0
        return endings

    def close(self) -> None:
        self.simulator.close()

    def _blank_some(self, obs: Array) -> Array:
        if self._flicker:
            obs[self._rng.random(len(obs)) < self._flicker] = 0
        return obs
