"""The cutting of episodes into chunks."""

import itertools
from collections.abc import Mapping

import numpy as np

from ..common.codec import ChunkEncoder, ChunkSpec
from ..common.timers import timed
from ..common.types import AgentInput, Array, Chunk, ChunkHeader, Ending, not_blank
from .environments.flicker import FinishedEpisodes
from .shaping import Shaper


class ChunkBuilder:
    """Gathers the rows of several environments, and encodes each chunk as soon as it is full."""

    def __init__(
        self, writer: tuple[int, int], count: int, spec: ChunkSpec, shaper: Shaper | None = None
    ) -> None:
        self._writer, self._length, self._shaper = writer, spec.length, shaper
        self._encoder, length, spaces = ChunkEncoder(spec), spec.length, spec.spaces
        self._envs = np.arange(count)
        self._rows = np.zeros((count, length), spec.row)
        self._frames = np.zeros((count, length, *spaces.obs_shape), spaces.obs_dtype)
        self._states = np.zeros((count, spec.state_size), np.float32)
        self._masks: Array | None = None  # [count, length, A], once a mask has come
        self._filled = np.zeros(count, np.int64)
        self._serials = itertools.count()
        self._episodes = [next(self._serials) for _ in range(count)]
        self._positions = [0] * count
        self._chunks: list[Chunk] = []

    @timed("encoding")
    def add(self, inputs: AgentInput, state_before: Array, extras: Mapping[str, Array]) -> None:
        """Appends a row from every environment, with the extra fields of its chosen action."""
        for name, values in extras.items():
            self._rows[name][self._envs, self._filled] = values
        self._append(self._envs, inputs, state_before)
        for env in np.flatnonzero(self._filled == self._length).tolist():
            self._seal(env, Ending.RUNNING)

    @timed("encoding")
    def end(self, finished: FinishedEpisodes, state_before: Array) -> None:
        """Appends the final rows of the episodes that have ended."""
        self._append(finished.envs, finished.final, state_before[finished.envs])
        for env, terminated in zip(finished.envs.tolist(), finished.terminated, strict=True):
            self._seal(env, Ending.TERMINATED if terminated else Ending.TRUNCATED)
            self._episodes[env], self._positions[env] = next(self._serials), 0

    def take(self) -> list[Chunk]:
        chunks, self._chunks = self._chunks, []
        return self._shaper(chunks) if self._shaper else chunks

    def _append(self, envs: Array, inputs: AgentInput, states: Array) -> None:
        at = self._filled[envs]
        self._states[envs[at == 0]] = states[at == 0, : self._states.shape[1]]
        self._frames[envs, at] = inputs.obs
        self._rows["visible"][envs, at] = not_blank(inputs.obs)
        self._rows["prev_action"][envs, at] = inputs.prev_action
        self._rows["prev_reward"][envs, at] = inputs.prev_reward
        if inputs.action_mask is not None:
            if self._masks is None:
                self._masks = np.zeros((*self._rows.shape, inputs.action_mask.shape[1]), bool)
            self._masks[envs, at] = inputs.action_mask
        self._filled[envs] += 1

    def _seal(self, env: int, ending: Ending) -> None:
        rows = self._rows[env, : self._filled[env]]
        frames = self._frames[env, : len(rows)][rows["visible"]]
        action_mask = None if self._masks is None else self._masks[env, : len(rows)]
        payload = self._encoder.encode(rows, frames, self._states[env], action_mask)
        episode = (*self._writer, self._episodes[env])
        header = ChunkHeader(episode, self._positions[env], len(rows), len(payload), ending)
        self._chunks.append(Chunk(header, payload))
        self._positions[env] += 1
        self._filled[env] = 0
