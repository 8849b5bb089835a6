"""What runs in a role's own process, as a Ray actor."""

import os
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple

import psutil

from ..common.custom_code import Code
from ..common.errors import DrqnError
from ..common.interfaces import Role, WorkReport
from ..common.startup import collect_garbage_rarely, keep_freed_memory
from .bundle import unpack_code
from .roles import WorkerSpec, make_actor, make_learner, make_replay_server
from .runner import step_if_ready


class Snapshot(NamedTuple):
    """A copy of the learner's tensors."""

    tensors: bytes
    seconds: float  # that it took


def lower_priority() -> None:
    """Lowers this process's priority, and on Linux that of each of its threads."""
    niceness = os.nice(5)
    for thread in psutil.Process().threads() if sys.platform == "linux" else ():
        with suppress(OSError):  # it has ended
            os.setpriority(os.PRIO_PROCESS, thread.id, niceness)


class Worker:
    """Runs one role a moment at a time, so that Ray can deliver other calls in between.

    Each kind of role has a subclass, whose name a process list shows.
    """

    _role: Role

    def set_up(
        self, release: str, code: Code, bundle: bytes | None, variables: dict[str, str]
    ) -> None:
        """Prepares the process, before `start`, whose arguments may need the user's code."""
        self._failed = False
        os.environ.update(variables)
        collect_garbage_rarely()
        keep_freed_memory()
        if (here := version("drqn")) != release:
            raise DrqnError(f"{os.uname().nodename} has drqn {here}, and the head has {release}.")
        (code.moved_to(unpack_code(bundle)) if bundle else code).activate()

    def work(self, seconds: float) -> WorkReport | None:
        """Runs the role for a time. It gives None to calls that were queued behind a failure."""
        if self._failed:
            return None
        began, busy, self._failed = time.perf_counter(), 0.0, True
        while True:
            busy += step_if_ready(self._role) or 0.0
            if (elapsed := time.perf_counter() - began) >= seconds:
                self._failed = False
                return WorkReport(self._role.report(), busy, elapsed)


class ActorWorker(Worker):
    """The process of an actor."""

    def start(self, spec: WorkerSpec, index: int, attempt: int) -> None:
        self._role = self._actor = make_actor(spec, index, attempt)
        lower_priority()  # where cores are short, the learner comes first

    def close(self) -> None:
        self._actor.close()


class ReplayWorker(Worker):
    """The process of the replay server."""

    def start(self, spec: WorkerSpec) -> None:
        self._role = make_replay_server(spec)


class LearnerWorker(Worker):
    """The process of the learner."""

    def start(self, spec: WorkerSpec, tensors: bytes) -> None:
        self._role = self._learner = make_learner(spec, tensors)

    def snapshot(self) -> Snapshot:
        began = time.perf_counter()
        return Snapshot(self._learner.snapshot(), time.perf_counter() - began)
