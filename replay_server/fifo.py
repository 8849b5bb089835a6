"""Windows for an on-policy learner: each step goes into one batch, as soon as it is played."""

import math
from collections import deque

from ..common.config.settings import Settings
from ..common.types import WindowRef
from .index import Episode
from .sampling import Reprioritize, Sampler


class FifoSampler(Sampler):
    """Cuts episodes into windows that lie end to end, and queues them."""

    def __init__(self, settings: Settings, rng: object) -> None:
        self._trace, self._size = settings.trace_length, settings.batch_size
        self._epochs = settings.epochs
        self._next_start: dict[Episode, int] = {}
        self._queue: deque[tuple[Episode, int]] = deque()
        self._drawn = 0  # times, of the batch at the head of the queue
        self._spent: list[tuple[Episode, float]] = []

    @property
    def ready(self) -> bool:
        return len(self._queue) >= self._size

    def extended(self, episode: Episode) -> None:
        start = self._next_start.pop(episode, 0)
        start = max(start, episode.first_usable * episode.chunk_length)
        while episode.holds(start, self._trace):
            self._queue.append((episode, start))
            start += self._trace
        if episode.runs:
            self._next_start[episode] = start

    def evicted(self, episode: Episode, position: int) -> None:
        """Drops queued windows that are gone, which only a replay too small for a batch loses."""
        self._queue = deque((e, start) for e, start in self._queue if e.holds(start, self._trace))
        if not episode.chunk_ids:
            self._next_start.pop(episode, None)

    def draw(self) -> tuple[list[WindowRef], Reprioritize]:
        batch = [self._queue[place] for place in range(self._size)]
        self._drawn = (self._drawn + 1) % self._epochs
        if not self._drawn:
            self._spent += [self._behind(*self._queue.popleft()) for _ in batch]
        return [episode.window(start, 0, self._trace) for episode, start in batch], lambda _: None

    def spent(self) -> list[tuple[Episode, float]]:
        spent, self._spent = self._spent, []
        return spent

    def _behind(self, episode: Episode, start: int) -> tuple[Episode, float]:
        """The chunks that the episode's next window does not need."""
        following = start + self._trace
        if following >= episode.steps and not episode.runs:
            return episode, math.inf
        return episode, (following - episode.context) // episode.chunk_length
