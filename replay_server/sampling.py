"""The ways to replay windows: at random, as whole episodes, and in sequence along episodes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..common.config.settings import Settings
from ..common.types import WindowRef
from .index import Episode
from .sum_tree import SumTree

SMALLEST_PRIORITY = 1e-4  # keeps every window within reach
DRAWN_AT_ONCE = 32  # windows, where a batch takes as many as it needs

Reprioritize = Callable[[Sequence[float]], None]


class Sampler(Protocol):
    """Chooses the windows of each batch, among the episodes that it is told of."""

    @property
    def ready(self) -> bool: ...

    def extended(self, episode: Episode) -> None:
        """Takes note that the episode has one more chunk."""

    def evicted(self, episode: Episode, position: int) -> None: ...

    def draw(self) -> tuple[list[WindowRef], Reprioritize]:
        """A batch of windows, and where to hand their new priorities."""

    def spent(self) -> list[tuple[Episode, float]]:
        """Episodes whose chunks below a position will never be drawn again."""
        return []


class Anchor(NamedTuple):
    """The windows that begin in one chunk. They share a priority."""

    episode: Episode
    position: int
    burn_in: int


class RandomSampler(Sampler):
    """Draws windows at random: from a chunk's first row with a stored state, else from any row.

    Burn-in would keep an episode's opening out of the loss, so the chunks of the opening also
    anchor windows without it.
    """

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self._settings, self._rng = settings, rng
        self._length = settings.chunk_length
        self._starts_in_chunk = self._length if settings.window_start == "zero" else 1
        self._tree: SumTree[Anchor] = SumTree()
        self._priorities: dict[Anchor, float] = {}  # raised to the priority exponent
        self._highest = 1.0  # new windows get this, so that each is soon seen once

    @property
    def ready(self) -> bool:
        return len(self._tree) > 0

    def extended(self, episode: Episode) -> None:
        reach = self._starts_in_chunk - 1 + self._settings.burn_in + self._settings.trace_length
        newest = episode.steps // self._length
        # Anchors up to `complete` had all their rows before this chunk came.
        complete = (newest * self._length - 1 - reach) // self._length
        last = (episode.steps - reach) // self._length
        for position in range(
            max(episode.first_usable, complete + 1),
            (last if episode.runs else newest) + 1,
        ):
            for anchor in self._anchors(episode, position):
                if self._starts(anchor) > 0:
                    self._prioritize(anchor, self._highest)

    def evicted(self, episode: Episode, position: int) -> None:
        for unusable in range(position, episode.first_usable):
            for anchor in self._anchors(episode, unusable):
                self._tree.discard(anchor)
                self._priorities.pop(anchor, None)

    def draw(self) -> tuple[list[WindowRef], Reprioritize]:
        settings = self._settings
        anchors = self._tree.draw(settings.batch_size, self._rng)
        priorities = np.array([self._priorities[anchor] for anchor in anchors])
        weights = (priorities.min() / priorities) ** settings.importance_exponent
        offsets = self._rng.integers([self._starts(anchor) for anchor in anchors])
        windows = [
            episode.window(
                position * self._length + offset, burn_in, settings.trace_length, weight=weight
            )
            for (episode, position, burn_in), offset, weight in zip(
                anchors, offsets.tolist(), weights.tolist(), strict=True
            )
        ]
        return windows, lambda priorities: self._reprioritize(anchors, priorities)

    def _reprioritize(self, anchors: list[Anchor], priorities: Sequence[float]) -> None:
        if self._settings.sampling == "uniform":
            return
        for anchor, priority in zip(anchors, priorities, strict=True):
            if anchor in self._tree:  # it may have been evicted since it was drawn
                raised = max(SMALLEST_PRIORITY, priority) ** self._settings.priority_exponent
                self._highest = max(self._highest, raised)
                self._prioritize(anchor, raised)

    def _prioritize(self, anchor: Anchor, priority: float) -> None:
        self._priorities[anchor] = priority
        self._tree.put(anchor, priority * self._starts(anchor))

    def _anchors(self, episode: Episode, position: int) -> list[Anchor]:
        burn_in = self._settings.burn_in
        opening = [Anchor(episode, position, 0)] if position * self._length < burn_in else []
        return [Anchor(episode, position, burn_in), *opening]

    def _starts(self, anchor: Anchor) -> int:
        """How many of the chunk's rows may begin a window."""
        end = anchor.episode.steps - anchor.burn_in
        if anchor.burn_in != self._settings.burn_in:
            end = min(end, self._settings.burn_in)
        return min(self._starts_in_chunk, end - anchor.position * self._length)


class EpisodeSampler(Sampler):
    """Draws whole episodes until a batch has its steps. A long one is cut at every trace.

    Each step lies in one window, and so all are equally likely.
    """

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self._trace, self._steps, self._rng = settings.trace_length, settings.batch_steps, rng
        self._tree: SumTree[tuple[Episode, int]] = SumTree()  # each window's episode and start

    @property
    def ready(self) -> bool:
        return len(self._tree) > 0

    def extended(self, episode: Episode) -> None:
        latest = episode.steps // self._trace * self._trace
        for start in (latest - self._trace, latest):
            if episode.holds(start, self._trace):
                self._tree.put((episode, start), 1.0)

    def evicted(self, episode: Episode, position: int) -> None:
        for unusable in range(position, episode.first_usable):
            self._tree.discard((episode, unusable * episode.chunk_length))

    def draw(self) -> tuple[list[WindowRef], Reprioritize]:
        windows, steps = [], 0
        while True:
            for episode, start in self._tree.draw(DRAWN_AT_ONCE, self._rng):
                windows.append(episode.window(start, 0, self._trace))
                if (steps := steps + windows[-1].steps) >= self._steps:
                    return windows, lambda priorities: None


class SequentialSampler(Sampler):
    """Walks an episode from its oldest row in each place of the batch, and then draws another."""

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self._trace, self._rng = settings.trace_length, rng
        self._tree: SumTree[Episode] = SumTree()
        self._walks: list[tuple[Episode, int] | None] = [None] * settings.batch_size

    @property
    def ready(self) -> bool:
        return len(self._tree) > 0

    def extended(self, episode: Episode) -> None:
        if episode.holds(episode.first_usable * episode.chunk_length, self._trace):
            self._tree.put(episode, 1.0)
        else:
            self._tree.discard(episode)

    def evicted(self, episode: Episode, position: int) -> None:
        self.extended(episode)

    def draw(self) -> tuple[list[WindowRef], Reprioritize]:
        windows = []
        for place, fresh in enumerate(self._tree.draw(len(self._walks), self._rng)):
            episode, start = fresh, fresh.first_usable * fresh.chunk_length
            walk, continues = self._walks[place], False
            if walk and walk[0].holds(walk[1], self._trace):
                (episode, start), continues = walk, True
            windows.append(episode.window(start, 0, self._trace, continues))
            self._walks[place] = episode, start + self._trace
        return windows, lambda priorities: None
