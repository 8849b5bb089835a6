"""The roles in processes of their own, each replaced when it dies, hangs or fails."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count

import ray

from ..common.errors import DrqnError
from ..common.interfaces import WorkReport
from ..common.log import log
from ..common.types import Progress
from ..replay_server.monitor import Health, RedisMonitor
from ..runs.monitor import Monitor
from .cluster import check_reachable, vital_addresses
from .placement import anywhere, beside_driver
from .roles import WorkerSpec
from .runner import Runner
from .worker import ActorWorker, LearnerWorker, ReplayWorker, Snapshot
from .worker_handle import (
    MOST_DEATHS,
    WORK_SECONDS,
    FaultError,
    RestartPolicy,
    WorkerHandle,
    WorkerState,
)

GRACE_SECONDS, CHECK_SECONDS = 3, 2
SNAPSHOT_SECONDS = 10  # for a learner that is being restarted to hand over its state
SNAPSHOT_SHARE = 0.01  # of its time, which the learner spends on copies to come back from
PLACING_SECONDS, REMINDER_SECONDS = 5, 30  # before the user hears of actors that wait, and again


class RayRunner(Runner):
    """Runs each role as a Ray actor, keeps it busy, and restarts it after a fault."""

    def __init__(
        self,
        spec: WorkerSpec,
        tensors: bytes,
        monitor: Monitor,
        redis: RedisMonitor,
        open_replay: Callable[[Progress], None],
        bundle: bytes | None,
        log_error: Callable[[BaseException], None],
        private: bool,
    ) -> None:
        self._spec, self._tensors, self._monitor = spec, tensors, monitor
        self._redis, self._open_replay, self._log_error = redis, open_replay, log_error
        self._code = spec.factory.code, bundle
        settings, limit = spec.settings, spec.settings.silence_limit
        learner, server, actor = map(ray.remote, (LearnerWorker, ReplayWorker, ActorWorker))
        here = beside_driver(1, private)
        self._learner = WorkerHandle(
            "The learner", learner, beside_driver(spec.learner_threads, private), limit
        )
        self._server = WorkerHandle("The replay server", server, here, limit)
        place = anywhere() if settings.address else here
        self._actors = [
            WorkerHandle(f"Actor {i}", actor, place, limit) for i in range(settings.num_actors)
        ]
        self._workers = [self._learner, self._server, *self._actors]
        self._attempts = [count(1) for _ in self._actors]
        self._redis_restarts, self._redis_silence = RestartPolicy(), 0.0
        self._working = self._lost = False
        self._vitals, self._check_at = vital_addresses(), 0.0
        self._snapshot_at, self._remind_at = 0.0, time.monotonic() + PLACING_SECONDS

    def start(self) -> None:
        """Starts all workers, and waits for them, but for actors that a cluster has no room for."""
        while not (
            any(actor.is_working for actor in self._actors)
            and all(worker.is_working or worker.awaits_cpu for worker in self._workers)
        ):
            self.advance()
        self._working = True

    def advance(self) -> None:
        if time.monotonic() >= self._check_at or any(worker.fault for worker in self._workers):
            self._check_ray()
        if self._redis_is_there():
            self._restart_failed()
        self._remind()
        if self._working and self._learner.is_working and time.monotonic() >= self._snapshot_at:
            self._snapshot_at = time.monotonic() + self._spec.settings.silence_limit
            self._learner.ask("snapshot")
        self._poll()

    def pause(self) -> None:
        self._working = False
        # Actors get a moment to hand in their scores, but a slow one must not hold up the save.
        self._poll_until(
            lambda: not any(s.calls for s in self._workers if s.is_working), GRACE_SECONDS
        )
        if self._server.is_working:
            self._server.ask("work", 0)  # to count the last rounds
            self._poll_until(lambda: not self._server.calls, GRACE_SECONDS)
        for worker in self._workers:
            if worker.fault and not isinstance(worker.fault, FaultError):
                raise worker.fault

    def snapshot(self, overdue: Callable[[], bool]) -> bytes:
        if (learner := self._learner).state == WorkerState.READY:
            learner.ask("snapshot")
            asked = learner.calls[-1]
            while asked in learner.calls and not (learner.hangs or overdue()):
                self._poll()
        if (fault := self._learner.fault) and not isinstance(fault, FaultError):
            raise fault
        return self._tensors

    def close(self) -> None:
        self._working = False
        with suppress(DrqnError):
            self._check_ray()
        if self._lost:  # any call to it would wait for good
            return
        working = [actor for actor in self._actors if actor.is_working]
        try:
            for actor in working:  # environments may hold windows, files or processes
                actor.ask("close")
            self._poll_until(lambda: not any(actor.calls for actor in working), GRACE_SECONDS)
        finally:
            for worker in self._workers:
                worker.stop()

    def _check_ray(self) -> None:
        """Raises if Ray has died. Ray itself says nothing for a minute, then ends this process."""
        self._check_at = time.monotonic() + CHECK_SECONDS
        for name, address in self._vitals.items():
            try:
                check_reachable(address)
            except TimeoutError:  # it is only busy
                continue
            except OSError:
                self._lost = True
                raise DrqnError(f"Ray's {name} has died.") from None

    def _poll(self) -> None:
        if self._working:
            for worker in self._workers:
                worker.keep_busy()
        answered = set()
        if calls := [call for worker in self._workers for call in worker.calls]:
            answered = set(ray.wait(calls, num_returns=len(calls), timeout=WORK_SECONDS)[0])
        else:
            time.sleep(WORK_SECONDS)
        results = [result for worker in self._workers for result in worker.collect(answered)]
        self._monitor.absorb(result for result in results if isinstance(result, WorkReport))
        for snapshot in (result for result in results if isinstance(result, Snapshot)):
            self._tensors = snapshot.tensors
            self._snapshot_at = time.monotonic() + max(1, snapshot.seconds / SNAPSHOT_SHARE)

    def _poll_until(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._poll()

    def _redis_is_there(self) -> bool:
        """Whether Redis is up. While it is down, a worker's failure does not count against it."""
        began = time.monotonic()
        health = self._redis.health()
        if health == Health.UNREACHABLE:
            if not self._redis_silence:
                log("Redis does not answer; waiting for it.")
            self._redis_silence += time.monotonic() - began + WORK_SECONDS
            if self._redis_silence > (limit := self._spec.settings.silence_limit):
                raise DrqnError(f"Redis has not answered for {limit:g} seconds.")
            return False
        self._redis_silence = 0.0
        self._redis_restarts.worked += WORK_SECONDS
        if health == Health.EMPTIED:
            fault = FaultError("Redis has lost the replay.", MOST_DEATHS)
            self._record_failure(
                fault, self._redis_restarts, "Learning waits until it has refilled."
            )
            self._stop_workers(self._workers)
            with suppress(DrqnError):  # the next look will tell
                self._open_replay(self._monitor.progress())
        return health == Health.INTACT

    def _restart_failed(self) -> None:
        """Restarts failed workers. The learner and the server share requests, so both restart."""
        pair = [self._learner, self._server]
        for worker in self._workers:
            if worker.fault:
                self._record_failure(worker.fault, worker.restarts, "It is being replaced.")
                self._stop_workers(pair if worker in pair else [worker])
        spec = replace(self._spec, before=self._monitor.progress())
        for index, actor in enumerate(self._actors):  # first, as they are the slowest to start
            if actor.state == WorkerState.STOPPED:
                attempt = next(self._attempts[index])
                actor.start(self._code, spec, index, attempt)
        if self._learner.state == WorkerState.STOPPED:
            spec = replace(spec, generation=spec.generation + 1)
            self._learner.start(self._code, spec, self._tensors)
            self._server.start(self._code, spec)
            self._spec = spec

    def _record_failure(self, fault: DrqnError, restarts: RestartPolicy, remedy: str) -> None:
        restarts.record_failure(fault)
        self._monitor.faults += 1
        self._log_error(fault)
        log(f"{fault} {remedy}")

    def _stop_workers(self, workers: list[WorkerHandle]) -> None:
        if self._learner in workers and self._learner.is_working:
            deadline = time.monotonic() + SNAPSHOT_SECONDS
            self.snapshot(lambda: time.monotonic() > deadline)
        for worker in workers:
            worker.stop()
            if worker in self._actors:
                self._monitor.forget_actor(self._actors.index(worker))

    def _remind(self) -> None:
        waiting, now = sum(actor.awaits_cpu for actor in self._actors), time.monotonic()
        if not waiting:
            self._remind_at = now + PLACING_SECONDS
        elif now >= self._remind_at:
            self._remind_at = now + REMINDER_SECONDS
            log(f"{waiting} of {len(self._actors)} actors wait for a free CPU in the cluster.")
