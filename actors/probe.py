"""A little random play before a run starts, which also shows whether the environment works."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..common.errors import blaming
from ..common.records import Array, Spaces, not_blank
from ..common.seeds import Purpose, stream
from ..common.settings import Settings
from .environments.task import Task
from .recorder import Recorder

STEPS = 256


@dataclass(frozen=True, slots=True)
class Probe:
    spaces: Spaces
    sample: Array  # the observations that were not blank
    step_bytes: float  # of chunks, for each step
    step_chunks: float


def probe(task: Task, settings: Settings) -> Probe:
    rng, seen = stream(settings.seed, Purpose.PROBE), []
    state = rng.random((1, 2 * settings.hidden_size), np.float32)  # as large as any core's
    with blaming(f"Playing {settings.env}"), closing(task.arena(settings, 1, rng)) as arena:
        recorder = Recorder((0, 0), 1, settings.chunk_length, arena.spaces, state.shape[1])
        for _ in range(max(STEPS, settings.chunk_length)):
            seen.append(arena.percepts.obs)
            recorder.add(arena.percepts, state)
            if endings := arena.step(rng.integers(arena.spaces.num_actions, size=1)):
                recorder.end(endings, state)
    headers, sample = [chunk.header for chunk in recorder.take()], np.concatenate(seen)
    steps, size = sum(header.steps for header in headers), sum(header.size for header in headers)
    return Probe(arena.spaces, sample[not_blank(sample)], size / steps, len(headers) / steps)
