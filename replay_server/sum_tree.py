"""Weighted sampling from a changing set, at a cost that barely grows with its size."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item", bound=Hashable)

FAN_OUT = 64  # a wide tree has few levels, and each level costs a few numpy calls


class SumTree(Generic[Item]):
    """A sum tree. Parents are summed afresh from their children, so no rounding error builds up."""

    def __init__(self) -> None:
        self._slots: dict[Item, int] = {}
        self._items: dict[int, Item] = {}
        self._free: list[int] = []
        self._levels = [np.zeros(FAN_OUT)]  # the leaves first
        self._changed: set[int] = set()  # groups of leaves

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, item: Item) -> bool:
        return item in self._slots

    def put(self, item: Item, weight: float) -> None:
        """Adds an item or changes its weight, which must be above zero."""
        if item not in self._slots:
            slot = self._free.pop() if self._free else len(self._slots)
            if slot == len(self._levels[0]):
                self._grow()
            self._slots[item], self._items[slot] = slot, item
        self._set(self._slots[item], weight)

    def discard(self, item: Item) -> None:
        if (slot := self._slots.pop(item, None)) is not None:
            del self._items[slot]
            self._free.append(slot)
            self._set(slot, 0.0)

    def draw(self, count: int, rng: np.random.Generator) -> list[Item]:
        """Draws items with replacement, in proportion to weight."""
        self._sum_changes()
        nodes = np.zeros(count, np.int64)
        for level in reversed(self._levels):
            sums = level.reshape(-1, FAN_OUT)[nodes].cumsum(axis=1)
            points = (1 - rng.random((count, 1))) * sums[:, -1:]  # above 0, so never an empty slot
            nodes = nodes * FAN_OUT + (sums < points).sum(axis=1)
        return [self._items[slot] for slot in nodes.tolist()]

    def _set(self, slot: int, weight: float) -> None:
        self._levels[0][slot] = weight
        self._changed.add(slot // FAN_OUT)

    def _sum_changes(self) -> None:
        nodes = np.fromiter(self._changed, np.int64)
        self._changed.clear()
        for height, parents in enumerate(self._levels[1:]):
            parents[nodes] = self._levels[height].reshape(-1, FAN_OUT)[nodes].sum(axis=1)
            nodes = np.unique(nodes // FAN_OUT)

    def _grow(self) -> None:
        level = np.pad(self._levels[0], (0, len(self._levels[0])))
        self._levels = [level]
        while len(level) > FAN_OUT:
            sums = level.reshape(-1, FAN_OUT).sum(axis=1)
            level = np.pad(sums, (0, -len(sums) % FAN_OUT))
            self._levels.append(level)
