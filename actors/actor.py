"""The acting role: play a round, send it to replay, take any new weights."""

import time
from dataclasses import replace

import numpy as np
from safetensors.torch import load

from ..common.ports import ChunkSink, WeightSource
from ..common.records import ActorReport, Array
from ..common.settings import Settings
from .agent import Agent
from .environments.arena import Arena
from .exploration import SCHEDULES, HeldNoise, Moment, sample_softmax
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
        self._noise = HeldNoise(arena.count, settings.hold_steps, rng)
        self._version = -1
        self._scores: list[tuple[float, int]] = []
        self._scored = np.zeros(arena.count, bool)
        self._reward, self._reported = 0.0, 0
        self.steps = 0  # played so far

    def wait(self) -> bool:
        room = self._replay.has_room()  # first, since new weights may come while it waits
        if arrived := self._weights.poll():
            self._version, parts = arrived
            for part in parts:
                self._agent.load(load(part))
        return room and self._version >= 0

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
        epsilon = None if self._settings.on_policy else float(self._epsilon().mean())
        played = self.steps - self._reported, self._reward
        self._reward, self._reported = 0.0, self.steps
        envs = self._arena.count, int(self._scored.sum())
        return ActorReport(self._index, scores, epsilon, self._version, *played, *envs)

    def close(self) -> None:
        self._arena.close()

    def _epsilon(self) -> Array:
        schedule = SCHEDULES[self._settings.exploration]
        now = Moment(self._replay.env_steps, self._replay.episodes)
        return schedule(self._settings, self._index, now)

    def _act(self, epsilon: Array) -> None:
        percepts = self._agent.perceive(self._arena.percepts)
        q, state_before = self._agent.q_values(percepts)
        if self._settings.on_policy:
            actions, log_prob = sample_softmax(q, self._rng)
            self._recorder.add(percepts, state_before, log_prob)
        else:
            actions = self._noise.choose(q, epsilon, percepts.prev_action, percepts.legal)
            self._recorder.add(percepts, state_before)
        endings = self._arena.step(actions)
        self.steps += self._arena.count
        self._reward += float(self._arena.percepts.prev_reward.sum())
        if endings:
            self._reward += float(endings.final.prev_reward.sum())
            self._scored[endings.envs] = True
            final = self._agent.perceive(endings.final)
            self._recorder.end(replace(endings, final=final), self._agent.state)
            self._scores += zip(endings.returns.tolist(), endings.lengths.tolist(), strict=True)
