"""The learning role: update on a batch, report its priorities, publish weights."""

import math

from safetensors.torch import save

from ..common.config.settings import Settings
from ..common.errors import DivergedError
from ..common.interfaces import ReplaySource, WeightSink
from ..common.networks.weights import acting_weights
from ..common.timers import timed
from ..common.types import LearnerReport, Progress, SampleRequest
from .graphs import Result
from .optimizers import learning_rate
from .prefetch import Launch, Prefetcher
from .update import Update

MOST_LAG = 500  # updates between deliveries of weights, however many environments there are
DIVERGED = "The loss is no longer finite; start again with a lower --learning-rate."


class Learner:
    """The role that makes updates, copies the target network and publishes weights."""

    def __init__(
        self,
        settings: Settings,
        update: Update,
        before: Progress,
        batches: Prefetcher,
        replay: ReplaySource,
        weights: WeightSink,
    ) -> None:
        self._settings, self._update, self._updates = settings, update, before.updates
        self._first_update = before.updates
        self._follow_schedule(before)
        self._batches, self._replay, self._weights = batches, replay, weights
        self._next: tuple[SampleRequest, Launch] | None = None
        self._running: tuple[SampleRequest, Result] | None = None
        self._metrics: list[dict[str, float]] = []
        self._publish_at = 0  # env steps
        self.publish(frozen=save(acting_weights(update.online, trained=False)))

    def wait(self) -> bool:
        self._next = self._batches.take()
        if self._next is None:
            self._collect()
        return self._next is not None

    @timed("update")
    def step(self) -> None:
        assert self._next is not None
        request, launch = self._next
        self._follow_schedule(request)
        result = launch()
        self._collect()  # of the update before, while a GPU works on this one
        self._running = request, result
        self._updates += 1
        self._update.average.follow(self._updates)
        if self._settings.on_policy:
            # Actors play again once replay hears of a batch's last update, and need its weights.
            if (self._updates - self._first_update) % self._settings.epochs == 0:
                self.publish()
            self._collect()
            return
        if self._updates % self._settings.target_interval == 0:
            self._batches.settle()
            self._update.copy_to_target()
        if request.env_steps >= self._publish_at or self._updates >= self._published + MOST_LAG:
            interval = self._settings.weight_interval * self._settings.num_envs
            self._publish_at = request.env_steps + interval
            self.publish()

    def report(self) -> LearnerReport:
        metrics, self._metrics = self._metrics, []
        return LearnerReport(self._updates, metrics, self._rate, self._batches.remark)

    def snapshot(self) -> bytes:
        """The tensors of a checkpoint."""
        tensors = self._update.tensors()
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise DivergedError(DIVERGED)
        return save(tensors)

    def _follow_schedule(self, now: Progress | SampleRequest) -> None:
        share_of_run = now.env_steps / self._settings.total_steps
        self._rate = learning_rate(self._settings, share_of_run, now.episodes)
        self._update.learning_rate.fill_(self._rate)

    def _collect(self) -> None:
        if self._running is None:
            return
        (request, result), self._running = self._running, None
        output = result()
        if not all(map(math.isfinite, output)):
            raise DivergedError(DIVERGED)
        metrics, priorities = self._update.unpack(output)
        self._metrics.append(metrics)
        self._replay.update_priorities(request, priorities)

    @timed("weight delivery")
    def publish(self, frozen: bytes | None = None) -> None:
        trained = save(acting_weights(self._update.online, trained=True))
        self._weights.publish(self._updates, trained, frozen)
        self._published = self._updates
