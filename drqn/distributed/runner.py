"""What the driver needs of a set of running roles, and the set that runs in its own process."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from ..common.errors import wrap_errors
from ..common.interfaces import Role, WorkReport
from ..runs.monitor import Monitor
from .roles import WorkerSpec, make_actor, make_learner, make_replay_server
from .watchdog import watching

STOPPING_SECONDS = 10  # that a step may take once a signal has come


class Runner(Protocol):
    """A set of running roles, whose reports it passes to a monitor."""

    def guarded(
        self, stopping: Callable[[], bool], rescue: Callable[[], object]
    ) -> AbstractContextManager[object]:
        """A block in which a hung environment cannot keep the driver from saving."""
        return nullcontext()

    def advance(self) -> None:
        """Lets the roles work for a moment."""

    def pause(self) -> None:
        """Lets the work in hand finish, and starts no more."""

    def snapshot(self, overdue: Callable[[], bool]) -> bytes:
        """The learner's tensors: earlier ones, if it is dead or hung, or they become overdue."""

    def close(self) -> None: ...


def step_if_ready(role: Role) -> float | None:
    """The seconds that the role worked, or None if it had nothing to do."""
    if not role.wait():
        return None
    began = time.perf_counter()
    role.step()
    return time.perf_counter() - began


class SerialRunner:
    """Runs the roles in turn in a fixed order, so that a seed decides everything."""

    def __init__(self, spec: WorkerSpec, tensors: bytes, monitor: Monitor) -> None:
        self._monitor, self._silence_limit = monitor, spec.settings.silence_limit
        self._acting = False
        with wrap_errors("Starting the roles"):
            self.server, self.learner = make_replay_server(spec), make_learner(spec, tensors)
            self.actors = [make_actor(spec, index) for index in range(spec.settings.num_actors)]

    def guarded(
        self, stopping: Callable[[], bool], rescue: Callable[[], object]
    ) -> AbstractContextManager[object]:
        return watching(
            lambda: sum(actor.steps for actor in self.actors) if self._acting else object(),
            lambda: min(self._silence_limit, STOPPING_SECONDS if stopping() else math.inf),
            rescue,
        )

    def advance(self) -> None:
        began = time.perf_counter()
        with wrap_errors("Training"):
            self._acting = True
            acting = [step_if_ready(actor) or 0.0 for actor in self.actors]
            self._acting = False
            serving = step_if_ready(self.server) or 0.0
            learning = step_if_ready(self.learner) or 0.0
        seconds = time.perf_counter() - began
        reports = [
            *(WorkReport(actor.report(), sum(acting), seconds) for actor in self.actors),
            WorkReport(self.server.report(), serving, seconds),
            WorkReport(self.learner.report(), learning, seconds),
        ]
        self._monitor.absorb(reports)

    def pause(self) -> None:
        """Does nothing, since no work is in hand between turns."""

    def snapshot(self, overdue: Callable[[], bool]) -> bytes:
        return self.learner.snapshot()

    def close(self) -> None:
        for actor in self.actors:
            actor.close()
