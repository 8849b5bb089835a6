"""Gets the next update ready while the present one runs."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

from ..common.ports import PlanSource
from ..common.records import Plan
from .batch import BatchBuilder, chunk_ids
from .graphs import GraphedUpdate, Result
from .update import Update

TIMEOUT = 300  # seconds

Launch = Callable[[], Result]  # starts an update


class Prefetcher:
    """For the CPU it also runs the frozen stage and the target network.

    That uses a second core better than threads within each operation do. Those meet hundreds of
    times an update, and become ten times slower as soon as another program wants a core.
    """

    def __init__(
        self, replay: PlanSource, builder: BatchBuilder, update: Update, executor: Executor
    ) -> None:
        self._replay, self._builder, self._executor = replay, builder, executor
        self._update, device = update, update.online.device
        self._graphed = GraphedUpdate(update, device) if device.type == "cuda" else None
        self._loading = executor.submit(self._load)

    def take(self) -> tuple[Plan, Launch] | None:
        """None if replay had no plan within its brief wait."""
        loaded = self._loading.result(TIMEOUT)
        self._loading = self._executor.submit(self._load)
        return loaded

    def settle(self) -> None:
        """Afterwards, the target network is not in use until the next `take`."""
        if self._graphed is None:
            self._loading.result(TIMEOUT)

    def _load(self) -> tuple[Plan, Launch] | None:
        plan = self._replay.next_plan()
        if plan is None:
            return None
        batch = self._builder.build(plan, self._replay.fetch(chunk_ids(plan)))
        if self._graphed:
            return plan, partial(self._graphed, batch)
        prepared, target_q = self._update.look_ahead(batch)
        return plan, lambda: self._update.learn(batch, prepared, target_q).tolist
