"""Cuts the episodes of several environments into chunks while they are played."""

import itertools

import numpy as np

from ..common.codec import ROW, ChunkEncoder
from ..common.records import Array, Chunk, ChunkHeader, Ending, Percepts, Spaces, not_blank
from .environments.arena import Endings


class Recorder:
    def __init__(
        self, writer: tuple[int, int], count: int, length: int, spaces: Spaces, state_size: int
    ) -> None:
        self._writer, self._length = writer, length
        self._encoder = ChunkEncoder()
        self._envs = np.arange(count)
        self._rows = np.zeros((count, length), ROW)
        self._frames = np.zeros((count, length, *spaces.obs_shape), spaces.obs_dtype)
        self._states = np.zeros((count, state_size), np.float32)
        self._legal: Array | None = None  # [count, length, A], once a mask has come
        self._filled = np.zeros(count, np.int64)
        self._serials = itertools.count()
        self._episodes = [next(self._serials) for _ in range(count)]
        self._positions = [0] * count
        self._chunks: list[Chunk] = []

    def add(self, percepts: Percepts, state_before: Array, log_prob: Array | float = 0.0) -> None:
        """A row from every environment, with the log-probability of the action chosen there."""
        self._rows["log_prob"][self._envs, self._filled] = log_prob
        self._append(self._envs, percepts, state_before)
        for env in np.flatnonzero(self._filled == self._length).tolist():
            self._seal(env, Ending.RUNNING)

    def end(self, endings: Endings, state_before: Array) -> None:
        """The final rows of the episodes that have ended."""
        self._append(endings.envs, endings.final, state_before[endings.envs])
        for env, terminated in zip(endings.envs.tolist(), endings.terminated, strict=True):
            self._seal(env, Ending.TERMINATED if terminated else Ending.TRUNCATED)
            self._episodes[env], self._positions[env] = next(self._serials), 0

    def take(self) -> list[Chunk]:
        chunks, self._chunks = self._chunks, []
        return chunks

    def _append(self, envs: Array, percepts: Percepts, states: Array) -> None:
        at = self._filled[envs]
        self._states[envs[at == 0]] = states[at == 0]
        self._frames[envs, at] = percepts.obs
        self._rows["visible"][envs, at] = not_blank(percepts.obs)
        self._rows["prev_action"][envs, at] = percepts.prev_action
        self._rows["prev_reward"][envs, at] = percepts.prev_reward
        if percepts.legal is not None:
            if self._legal is None:
                self._legal = np.zeros((*self._rows.shape, percepts.legal.shape[1]), bool)
            self._legal[envs, at] = percepts.legal
        self._filled[envs] += 1

    def _seal(self, env: int, ending: Ending) -> None:
        rows = self._rows[env, : self._filled[env]]
        frames = self._frames[env, : len(rows)][rows["visible"]]
        legal = None if self._legal is None else self._legal[env, : len(rows)]
        payload = self._encoder.encode(rows, frames, self._states[env], legal)
        episode = (*self._writer, self._episodes[env])
        header = ChunkHeader(episode, self._positions[env], len(rows), len(payload), ending)
        self._chunks.append(Chunk(header, payload))
        self._positions[env] += 1
        self._filled[env] = 0
