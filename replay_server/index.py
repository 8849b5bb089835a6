"""Which chunks make up which episode, and which to evict."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..common.records import ChunkHeader, Ending, EpisodeId, WindowRef

CHUNK_OVERHEAD = 1000  # bytes for a chunk's bookkeeping, here and in Redis


@dataclass(slots=True, eq=False)
class Episode:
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
        return WindowRef(ids, offset, burn_in, steps, ending, continues, weight, context)


Evicted = tuple[Episode, int, bytes]  # and the position and id of its chunk


class EpisodeIndex:
    def __init__(self, chunk_length: int, max_steps: int, max_bytes: int, context: int = 0) -> None:
        self._context = context
        self._chunk_length, self._max_steps, self._max_bytes = chunk_length, max_steps, max_bytes
        self._episodes: dict[EpisodeId, Episode] = {}
        self._headers: OrderedDict[bytes, ChunkHeader] = OrderedDict()  # oldest first
        self.steps = self.size = 0

    def add(self, chunk_id: bytes, header: ChunkHeader) -> Episode:
        episode = self._episodes.get(header.episode)
        if episode is None:
            episode = Episode(self._chunk_length, header.position, self._context)
            self._episodes[header.episode] = episode
        episode.chunk_ids[header.position] = chunk_id
        episode.steps = header.position * self._chunk_length + header.rows - 1
        episode.ending = header.ending
        self._headers[chunk_id] = header
        self.steps += header.steps
        self.size += header.size + CHUNK_OVERHEAD
        return episode

    def evict(self) -> Iterator[Evicted]:
        """Until both caps hold: the oldest episode whole or, if it still runs, its oldest chunk."""
        while self.steps > self._max_steps or self.size > self._max_bytes:
            episode = self._episodes[next(iter(self._headers.values())).episode]
            yield from self.drop(episode, episode.oldest + 1 if episode.runs else math.inf)

    def drop(self, episode: Episode, below: float) -> Iterator[Evicted]:
        """The episode's chunks below a position."""
        while episode.chunk_ids and episode.oldest < below:
            chunk_id = episode.chunk_ids.pop(episode.oldest)
            header = self._headers.pop(chunk_id)
            self.steps -= header.steps
            self.size -= header.size + CHUNK_OVERHEAD
            episode.oldest += 1
            if not episode.chunk_ids:
                del self._episodes[header.episode]
            yield episode, header.position, chunk_id
