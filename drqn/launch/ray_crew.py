"""The roles in processes of their own, each replaced when it dies, hangs or fails."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count

import ray

from ..common.errors import DrqnError
from ..common.notices import notice
from ..common.ports import Shift
from ..common.records import Progress
from ..replay_server.watch import Health, RedisWatch
from ..runs.monitor import Monitor
from .cluster import knock, vital_addresses
from .crew import Crew
from .host import ActorHost, LearnerHost, ServerHost, Snapshot
from .placement import anywhere, beside_driver
from .roles import Job
from .seat import MOST_DEATHS, SHIFT_SECONDS, FaultError, Record, Seat, Stage

GRACE_SECONDS, KNOCK_SECONDS = 3, 2
SNAPSHOT_SECONDS = 10  # for a learner that is being restarted to hand over its state
SNAPSHOT_SHARE = 0.01  # of its time, which the learner spends on copies to come back from
PLACING_SECONDS, REMINDER_SECONDS = 5, 30  # before the user hears of actors that wait, and again


class RayCrew(Crew):
    def __init__(
        self,
        job: Job,
        tensors: bytes,
        monitor: Monitor,
        redis: RedisWatch,
        open_replay: Callable[[Progress], None],
        bundle: bytes | None,
        log: Callable[[BaseException], None],
        private: bool,
    ) -> None:
        self._job, self._tensors, self._monitor = job, tensors, monitor
        self._redis, self._open_replay, self._log = redis, open_replay, log
        self._code = job.task.code, bundle
        settings, limit = job.settings, job.settings.silence_limit
        learner, server, actor = map(ray.remote, (LearnerHost, ServerHost, ActorHost))
        here = beside_driver(1, private)
        self._learner = Seat(
            "The learner", learner, beside_driver(job.learner_threads, private), limit
        )
        self._server = Seat("The replay server", server, here, limit)
        place = anywhere() if settings.address else here
        self._actors = [Seat(f"Actor {i}", actor, place, limit) for i in range(settings.num_actors)]
        self._seats = [self._learner, self._server, *self._actors]
        self._incarnations = [count(1) for _ in self._actors]
        self._redis_record, self._redis_silence = Record(), 0.0
        self._working = self._lost = False
        self._vitals, self._knock_at = vital_addresses(), 0.0
        self._snapshot_at, self._remind_at = 0.0, time.monotonic() + PLACING_SECONDS

    def start(self) -> None:
        """Returns when all have started, but for actors that a cluster has no room for yet."""
        while not (
            any(actor.works for actor in self._actors)
            and all(seat.works or seat.awaits_cpu for seat in self._seats)
        ):
            self.advance()
        self._working = True

    def advance(self) -> None:
        if time.monotonic() >= self._knock_at or any(seat.fault for seat in self._seats):
            self._check_ray()
        if self._redis_is_there():
            self._mend()
        self._remind()
        if self._working and self._learner.works and time.monotonic() >= self._snapshot_at:
            self._snapshot_at = time.monotonic() + self._job.settings.silence_limit
            self._learner.ask("snapshot")
        self._poll()

    def pause(self) -> None:
        self._working = False
        # Actors get a moment to hand in their scores, but a slow one must not hold up the save.
        self._poll_until(lambda: not any(s.calls for s in self._seats if s.works), GRACE_SECONDS)
        if self._server.works:
            self._server.ask("work", 0)  # to count the last rounds
            self._poll_until(lambda: not self._server.calls, GRACE_SECONDS)
        for seat in self._seats:
            if seat.fault and not isinstance(seat.fault, FaultError):
                raise seat.fault

    def snapshot(self, overdue: Callable[[], bool]) -> bytes:
        if (learner := self._learner).stage == Stage.READY:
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
        sound = [actor for actor in self._actors if actor.works]
        try:
            for actor in sound:  # environments may hold windows, files or processes
                actor.ask("close")
            self._poll_until(lambda: not any(actor.calls for actor in sound), GRACE_SECONDS)
        finally:
            for seat in self._seats:
                seat.vacate()

    def _check_ray(self) -> None:
        """Ray itself says nothing for a minute, and then ends this process."""
        self._knock_at = time.monotonic() + KNOCK_SECONDS
        for name, address in self._vitals.items():
            try:
                knock(address)
            except TimeoutError:  # it is only busy
                continue
            except OSError:
                self._lost = True
                raise DrqnError(f"Ray's {name} has died.") from None

    def _poll(self) -> None:
        if self._working:
            for seat in self._seats:
                seat.keep_busy()
        answered = set()
        if calls := [call for seat in self._seats for call in seat.calls]:
            answered = set(ray.wait(calls, num_returns=len(calls), timeout=SHIFT_SECONDS)[0])
        else:
            time.sleep(SHIFT_SECONDS)
        results = [result for seat in self._seats for result in seat.collect(answered)]
        self._monitor.absorb(result for result in results if isinstance(result, Shift))
        for snapshot in (result for result in results if isinstance(result, Snapshot)):
            self._tensors = snapshot.tensors
            self._snapshot_at = time.monotonic() + max(1, snapshot.seconds / SNAPSHOT_SHARE)

    def _poll_until(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._poll()

    def _redis_is_there(self) -> bool:
        """While it is not, every role fails, and none is to blame."""
        began = time.monotonic()
        health = self._redis.health()
        if health == Health.UNREACHABLE:
            if not self._redis_silence:
                notice("Redis does not answer; waiting for it.")
            self._redis_silence += time.monotonic() - began + SHIFT_SECONDS
            if self._redis_silence > (limit := self._job.settings.silence_limit):
                raise DrqnError(f"Redis has not answered for {limit:g} seconds.")
            return False
        self._redis_silence = 0.0
        self._redis_record.worked += SHIFT_SECONDS
        if health == Health.EMPTIED:
            fault = FaultError("Redis has lost the replay.", MOST_DEATHS)
            self._forgive(fault, self._redis_record, "Learning waits until it has refilled.")
            self._dismiss(self._seats)
            with suppress(DrqnError):  # the next look will tell
                self._open_replay(self._monitor.progress())
        return health == Health.INTACT

    def _mend(self) -> None:
        """The learner and the server share plans and a carried state, so they restart together."""
        pair = [self._learner, self._server]
        for seat in self._seats:
            if seat.fault:
                self._forgive(seat.fault, seat.record, "It is being replaced.")
                self._dismiss(pair if seat in pair else [seat])
        job = replace(self._job, before=self._monitor.progress())
        for index, actor in enumerate(self._actors):  # first, as they are the slowest to start
            if actor.stage == Stage.VACANT:
                incarnation = next(self._incarnations[index])
                actor.fill(self._code, job, index, incarnation)
        if self._learner.stage == Stage.VACANT:
            job = replace(job, term=job.term + 1)
            self._learner.fill(self._code, job, self._tensors)
            self._server.fill(self._code, job)
            self._job = job

    def _forgive(self, fault: DrqnError, record: Record, remedy: str) -> None:
        record.forgive(fault)
        self._monitor.faults += 1
        self._log(fault)
        notice(f"{fault} {remedy}")

    def _dismiss(self, seats: list[Seat]) -> None:
        if self._learner in seats and self._learner.works:
            deadline = time.monotonic() + SNAPSHOT_SECONDS
            self.snapshot(lambda: time.monotonic() > deadline)
        for seat in seats:
            seat.vacate()
            if seat in self._actors:
                self._monitor.forget_actor(self._actors.index(seat))

    def _remind(self) -> None:
        waiting, now = sum(actor.awaits_cpu for actor in self._actors), time.monotonic()
        if not waiting:
            self._remind_at = now + PLACING_SECONDS
        elif now >= self._remind_at:
            self._remind_at = now + REMINDER_SECONDS
            notice(f"{waiting} of {len(self._actors)} actors wait for a free CPU in the cluster.")
