"""The acting role: play a round, send it to replay, take any new weights."""

import time
from dataclasses import replace

import numpy as np
from safetensors.torch import load

from ..common.config.settings import Settings
from ..common.interfaces import ChunkSink, WeightSource
from ..common.policy_choice import PolicyChooser
from ..common.timers import timed
from ..common.types import ActorReport, Score
from .agent import Agent
from .chunk_builder import ChunkBuilder
from .environments.flicker import FinishedEpisodes, FlickeringEnv
from .exploration import Selector

LONGEST_ROUND = 2  # seconds, so that a slow environment is not taken for a hung one


class Actor:
    """The role that plays some environments, and writes what happens to replay."""

    def __init__(
        self,
        index: int,
        settings: Settings,
        envs: FlickeringEnv,
        agent: Agent,
        builder: ChunkBuilder,
        replay: ChunkSink,
        weights: WeightSource,
        selector: Selector,
    ) -> None:
        self._index, self._settings, self._selector = index, settings, selector
        self._envs, self._agent, self._builder = envs, agent, builder
        self._replay, self._weights = replay, weights
        self._version = -1
        self._scores: list[Score] = []
        self._chooser = PolicyChooser(settings)
        agent.policies = self._chooser.draw(envs.count, selector.rng)
        self._scored = np.zeros(envs.count, bool)
        self._reward, self._reported = 0.0, 0
        self.steps = 0  # played so far

    @timed("weight delivery")
    def wait(self) -> bool:
        room = self._replay.has_room()  # first, since new weights may come while it waits
        if arrived := self._weights.poll():
            self._version, parts = arrived
            for part in parts:
                self._agent.load(load(part))
        return room and self._version >= 0

    @timed("acting")
    def step(self) -> None:
        self._selector.follow(self._replay.env_steps, self._replay.episodes)
        began, played, scored = time.monotonic(), 0, len(self._scores)
        for _ in range(self._settings.round_length):
            self._act()
            played += self._envs.count
            if not self._settings.serial and time.monotonic() - began > LONGEST_ROUND:
                break
        self._chooser.record(self._scores[scored:])
        self._replay.write(self._builder.take(), played)

    def report(self) -> ActorReport:
        scores, self._scores = self._scores, []
        self._selector.follow(self._replay.env_steps, self._replay.episodes)
        epsilon = None if self._selector.epsilon is None else float(self._selector.epsilon.mean())
        played = self.steps - self._reported, self._reward
        self._reward, self._reported = 0.0, self.steps
        counts = self._envs.count, int(self._scored.sum())
        return ActorReport(self._index, scores, epsilon, self._version, *played, *counts)

    def close(self) -> None:
        self._envs.close()

    def _act(self) -> None:
        inputs = self._agent.preprocess(self._envs.inputs)
        values, state_before = self._agent.q_values(inputs)
        choices, extras = self._selector(values, self._agent.by_parts(inputs))
        parts = len(choices) // self._envs.count  # of which the first has its extras stored
        self._builder.add(inputs, state_before, {name: x[::parts] for name, x in extras.items()})
        finished = self._envs.step(self._agent.joined(choices))
        self.steps += self._envs.count
        self._reward += float(self._envs.inputs.prev_reward.sum())
        if finished:
            self._reward += float(finished.final.prev_reward.sum())
            self._scored[finished.envs] = True
            final = self._agent.preprocess(finished.final)
            self._builder.end(replace(finished, final=final), self._agent.state)
            self._score(finished)

    def _score(self, finished: FinishedEpisodes) -> None:
        """Records the episodes, and draws the policies that play the next."""
        acting = self._agent.policies
        counts = self._selector.scored.reshape(self._envs.count, -1)[finished.envs, 0]
        fields = finished.returns, finished.lengths, acting[finished.envs]
        self._scores += map(Score, *(field[counts].tolist() for field in fields))
        acting[finished.envs] = self._chooser.draw(len(finished.envs), self._selector.rng)
