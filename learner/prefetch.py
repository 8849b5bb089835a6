"""The threads that get the next update ready while the present one runs."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial

from ..common.interfaces import ReplaySource
from ..common.timers import timed
from ..common.types import SampleRequest
from .batch_builder import BatchBuilder, chunk_ids
from .graphs import GraphedUpdate, Result
from .update import Update

TIMEOUT = 300  # seconds

Launch = Callable[[], Result]  # starts an update
Fetched = tuple[SampleRequest | None, list[bytes]]


class Prefetcher:
    """Fetches and builds batches. For a CPU it also runs the frozen stage and the target.

    That uses a second core better than threads within each operation do. Those meet hundreds of
    times an update, and become ten times slower as soon as another program wants a core.
    """

    def __init__(
        self,
        replay: ReplaySource,
        builder: BatchBuilder,
        update: Update | GraphedUpdate,
        background: Callable[[], Executor],
    ) -> None:
        self._replay, self._builder, self._update = replay, builder, update
        # Two threads, so that one batch is decompressed while the next comes from Redis.
        self._fetching, self._building = background(), background()
        self._begin_next()

    def take(self) -> tuple[SampleRequest, Launch] | None:
        """The next request and its launch, or None if replay had none within its brief wait.

        On a CPU the launch, not this, waits for the batch: that time is the learner's own work.
        """
        (request, _), launch = self._fetched.result(TIMEOUT), self._launch
        self._begin_next()
        if isinstance(self._update, GraphedUpdate):
            launch.result(TIMEOUT)
        return None if request is None else (request, partial(self._start, launch))

    @property
    def remark(self) -> str | None:
        return self._update.gave_way if isinstance(self._update, GraphedUpdate) else None

    def settle(self) -> None:
        """Waits until the target network is out of use, as it then is until the next `take`."""
        if isinstance(self._update, Update):
            self._launch.result(TIMEOUT)

    def _begin_next(self) -> None:
        self._fetched = self._fetching.submit(self._fetch)
        self._launch = self._building.submit(self._load, self._fetched)

    def _fetch(self) -> Fetched:
        request = self._replay.next_request()
        return request, [] if request is None else self._replay.fetch(chunk_ids(request))

    def _start(self, loading: Future[Launch | None]) -> Result:
        launch = loading.result(TIMEOUT)
        assert launch is not None
        return launch()

    def _load(self, fetched: Future[Fetched]) -> Launch | None:
        request, payloads = fetched.result(TIMEOUT)
        if request is None:
            return None
        batch = self._builder.build(request, payloads)
        if isinstance(update := self._update, GraphedUpdate):
            return partial(update, batch)
        with timed("update"):
            features, target = update.target_pass(batch)
        return lambda: update.learn(batch, features, target).tolist
