"""The index of which chunks make up which episode, and which to evict."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..common.types import ChunkHeader, Ending, EpisodeId, WindowRef

CHUNK_OVERHEAD = 1000  # bytes for a chunk's bookkeeping, here and in Redis


@dataclass(slots=True, eq=False)
class Episode:
    """An episode as the replay server knows it: its length, its ending and its chunks' ids."""

    id: EpisodeId
    chunk_length: int
    oldest: int  # position of the first chunk still held
    context: int = 0  # rows that a stack of frames reaches back
    steps: int = 0  # from the episode's start, evicted ones included
    ending: Ending = Ending.RUNNING
    chunk_ids: dict[int, bytes] = field(default_factory=dict)  # by position

    @property
    def runs(self) -> bool:
        return self.ending == Ending.RUNNING

    @property
    def first_usable(self) -> int:
        """The position of the first chunk in which every row still has its context."""
        return self.oldest and self.oldest + math.ceil(self.context / self.chunk_length)

    def holds(self, start: int, steps: int) -> bool:
        """Whether a window of `steps` from row `start` is here, as far as the episode goes."""
        complete = start + steps <= self.steps or not self.runs
        return complete and self.first_usable * self.chunk_length <= start < self.steps

    def window(
        self, start: int, burn_in: int, trace: int, continues: bool = False, weight: float = 1.0
    ) -> WindowRef:
        last = min(start + burn_in + trace, self.steps)
        context = min(start, self.context)
        first = (start - context) // self.chunk_length
        ids = [self.chunk_ids[at] for at in range(first, last // self.chunk_length + 1)]
        ending = self.ending if last == self.steps else Ending.RUNNING
        offset, steps = start - first * self.chunk_length, last - start - burn_in
        return WindowRef(ids, offset, burn_in, steps, ending, continues, weight, context, start)


Evicted = tuple[Episode, int, bytes]  # and the position and id of its chunk


class EpisodeIndex:
    """The episodes in replay, within a cap on steps and one on bytes."""

    def __init__(self, chunk_length: int, max_steps: int, max_bytes: int, context: int = 0) -> None:
        self._context = context
        self._chunk_length, self._max_steps, self._max_bytes = chunk_length, max_steps, max_bytes
        self._running: dict[EpisodeId, Episode] = {}
        # Oldest first: each chunk's episode, steps and bytes.
        self._chunks: OrderedDict[bytes, tuple[Episode, int, int]] = OrderedDict()
        self.steps = self.size = 0

    def add(self, chunk_id: bytes, header: ChunkHeader) -> Episode:
        """Adds a chunk to its episode. After a gap, as a restart leaves, the rest stands alone."""
        episode = self._running.pop(header.episode, None)
        if episode is None or header.position != episode.oldest + len(episode.chunk_ids):
            episode = Episode(header.episode, self._chunk_length, header.position, self._context)
        if header.ending == Ending.RUNNING:
            self._running[header.episode] = episode
        episode.chunk_ids[header.position] = chunk_id
        episode.steps = header.position * self._chunk_length + header.rows - 1
        episode.ending = header.ending
        steps, size = header.steps, header.size + CHUNK_OVERHEAD
        self._chunks[chunk_id] = episode, steps, size
        self.steps += steps
        self.size += size
        return episode

    def evict(self) -> Iterator[Evicted]:
        """Evicts down to both caps: the oldest episode or, if it still runs, its oldest chunk."""
        while self.steps > self._max_steps or self.size > self._max_bytes:
            episode, _, _ = next(iter(self._chunks.values()))
            yield from self.drop(episode, episode.oldest + 1 if episode.runs else math.inf)

    def drop(self, episode: Episode, below: float) -> Iterator[Evicted]:
        """Removes an episode's chunks below a position."""
        while episode.chunk_ids and episode.oldest < below:
            chunk_id = episode.chunk_ids.pop(episode.oldest)
            _, steps, size = self._chunks.pop(chunk_id)
            self.steps -= steps
            self.size -= size
            episode.oldest += 1
            if not episode.chunk_ids and self._running.get(episode.id) is episode:
                del self._running[episode.id]
            yield episode, episode.oldest - 1, chunk_id
