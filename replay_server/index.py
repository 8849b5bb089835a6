"""Which chunks make up which episode, and which to evict."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..common.records import ChunkHeader, Ending, EpisodeId, WindowRef

CHUNK_OVERHEAD = 1000  # bytes for a chunk's bookkeeping, here and in Redis


@dataclass(slots=True, eq=False)
class Episode:
    chunk_length: int
    oldest: int  # position of the first chunk still held
    steps: int = 0  # from the episode's start, evicted ones included
    ending: Ending = Ending.RUNNING
    chunk_ids: dict[int, bytes] = field(default_factory=dict)  # by position

    def holds(self, start: int, steps: int) -> bool:
        """Whether a window of `steps` from row `start` is here, as far as the episode goes."""
        complete = start + steps <= self.steps or self.ending != Ending.RUNNING
        return complete and start < self.steps and start // self.chunk_length in self.chunk_ids

    def window(
        self, start: int, burn_in: int, trace: int, continues: bool = False, weight: float = 1.0
    ) -> WindowRef:
        last = min(start + burn_in + trace, self.steps)
        first, offset = divmod(start, self.chunk_length)
        ids = [self.chunk_ids[at] for at in range(first, last // self.chunk_length + 1)]
        ending = self.ending if last == self.steps else Ending.RUNNING
        return WindowRef(ids, offset, burn_in, last - start - burn_in, ending, continues, weight)


class EpisodeIndex:
    def __init__(self, chunk_length: int, max_steps: int, max_bytes: int) -> None:
        self._chunk_length, self._max_steps, self._max_bytes = chunk_length, max_steps, max_bytes
        self._episodes: dict[EpisodeId, Episode] = {}
        self._headers: OrderedDict[bytes, ChunkHeader] = OrderedDict()  # oldest first
        self.steps = self.size = 0

    def add(self, chunk_id: bytes, header: ChunkHeader) -> Episode:
        episode = self._episodes.get(header.episode)
        if episode is None:
            episode = self._episodes[header.episode] = Episode(self._chunk_length, header.position)
        episode.chunk_ids[header.position] = chunk_id
        episode.steps = header.position * self._chunk_length + header.rows - 1
        episode.ending = header.ending
        self._headers[chunk_id] = header
        self.steps += header.steps
        self.size += header.size + CHUNK_OVERHEAD
        return episode

    def evict(self) -> Iterator[tuple[Episode, int, bytes]]:
        """Until both caps hold: the oldest episode whole or, if it still runs, its oldest chunk.

        Yields the episode, position and id of each chunk.
        """
        while self.steps > self._max_steps or self.size > self._max_bytes:
            name = next(iter(self._headers.values())).episode
            episode = self._episodes[name]
            for _ in range(1 if episode.ending == Ending.RUNNING else len(episode.chunk_ids)):
                chunk_id = episode.chunk_ids.pop(episode.oldest)
                header = self._headers.pop(chunk_id)
                self.steps -= header.steps
                self.size -= header.size + CHUNK_OVERHEAD
                episode.oldest += 1
                yield episode, header.position, chunk_id
            if not episode.chunk_ids:
                del self._episodes[name]
