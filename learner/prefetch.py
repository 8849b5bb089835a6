"""Fetches and builds the next batch while the present one is learned from."""

from concurrent.futures import Executor

from ..common.ports import PlanSource
from ..common.records import Plan
from .batch import Batch, BatchBuilder, chunk_ids

TIMEOUT = 300  # seconds


class Prefetcher:
    def __init__(self, replay: PlanSource, builder: BatchBuilder, executor: Executor) -> None:
        self._replay, self._builder, self._executor = replay, builder, executor
        self._loading = executor.submit(self._load)

    def take(self) -> tuple[Plan, Batch] | None:
        """None if replay had no plan within its brief wait."""
        loaded = self._loading.result(TIMEOUT)
        self._loading = self._executor.submit(self._load)
        return loaded

    def _load(self) -> tuple[Plan, Batch] | None:
        plan = self._replay.next_plan()
        if plan is None:
            return None
        return plan, self._builder.build(plan, self._replay.fetch(chunk_ids(plan)))
