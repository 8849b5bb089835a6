"""The acting role: play a round, send it to replay, take any new weights."""

import time

import numpy as np
from safetensors.torch import load

from ..common.ports import ChunkSink, WeightSource
from ..common.records import ActorReport, Array
from ..common.settings import Settings
from .agent import Agent
from .environments.arena import Arena
from .exploration import SCHEDULES, epsilon_greedy
from .recorder import Recorder

LONGEST_ROUND = 2  # seconds, so that a slow environment is not taken for a hung one


class Actor:
    def __init__(
        self,
        index: int,
        settings: Settings,
        arena: Arena,
        agent: Agent,
        recorder: Recorder,
        replay: ChunkSink,
        weights: WeightSource,
        rng: np.random.Generator,
    ) -> None:
        self._index, self._settings, self._rng = index, settings, rng
        self._arena, self._agent, self._recorder = arena, agent, recorder
        self._replay, self._weights = replay, weights
        self._version = -1
        self._scores: list[tuple[float, int]] = []

    def wait(self) -> bool:
        if arrived := self._weights.poll():
            self._version, parts = arrived
            for part in parts:
                self._agent.load(load(part))
        return self._version >= 0 and self._replay.has_room()

    def step(self) -> None:
        epsilon, began, played = self._epsilon(), time.monotonic(), 0
        for _ in range(self._settings.round_length):
            self._act(epsilon)
            played += self._arena.count
            if not self._settings.serial and time.monotonic() - began > LONGEST_ROUND:
                break
        self._replay.write(self._recorder.take(), played)

    def report(self) -> ActorReport:
        scores, self._scores = self._scores, []
        return ActorReport(self._index, scores, float(self._epsilon().mean()), self._version)

    def close(self) -> None:
        self._arena.close()

    def _epsilon(self) -> Array:
        schedule = SCHEDULES[self._settings.exploration]
        return schedule(self._settings, self._index, self._replay.env_steps)

    def _act(self, epsilon: Array) -> None:
        percepts = self._arena.percepts
        q, state_before = self._agent.q_values(percepts)
        self._recorder.add(percepts, state_before)
        if endings := self._arena.step(epsilon_greedy(q, epsilon, self._rng)):
            self._recorder.end(endings, self._agent.state)
            self._scores += zip(endings.returns.tolist(), endings.lengths.tolist(), strict=True)
