"""What runs in a role's own process, as a Ray actor."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

import psutil

from ..common.errors import DrqnError
from ..common.own_code import Code
from ..common.ports import Role, Shift
from ..common.startup import collect_garbage_rarely, keep_freed_memory
from .bundle import unpack_code
from .crew import take_turn
from .roles import Job, make_actor, make_learner, make_replay_server


@dataclass(frozen=True, slots=True)
class Snapshot:
    tensors: bytes
    seconds: float  # that it took


def lower_priority() -> None:
    """Only Linux gives each thread a priority, and an id that no process has."""
    niceness = os.nice(5)
    for thread in psutil.Process().threads() if sys.platform == "linux" else ():
        with suppress(OSError):  # it has ended
            os.setpriority(os.PRIO_PROCESS, thread.id, niceness)


class Host:
    """Runs one role in shifts, between which Ray can deliver other calls.

    Each kind of role has a subclass, whose name a process list shows.
    """

    _role: Role

    def settle(
        self, release: str, code: Code, bundle: bytes | None, variables: dict[str, str]
    ) -> None:
        """Comes before `start`, whose arguments may need the user's code."""
        self._failed = False
        os.environ.update(variables)
        collect_garbage_rarely()
        keep_freed_memory()
        if (here := version("drqn")) != release:
            raise DrqnError(f"{os.uname().nodename} has drqn {here}, and the head has {release}.")
        (code.moved_to(unpack_code(bundle)) if bundle else code).activate()

    def work(self, seconds: float) -> Shift | None:
        """None for the shifts that were queued behind one that failed."""
        if self._failed:
            return None
        began, busy, self._failed = time.perf_counter(), 0.0, True
        while True:
            busy += take_turn(self._role) or 0.0
            if (elapsed := time.perf_counter() - began) >= seconds:
                self._failed = False
                return Shift(self._role.report(), busy, elapsed)


class ActorHost(Host):
    def start(self, job: Job, index: int, incarnation: int) -> None:
        self._role = self._actor = make_actor(job, index, incarnation)
        lower_priority()  # where cores are short, the learner comes first

    def close(self) -> None:
        self._actor.close()


class ServerHost(Host):
    def start(self, job: Job) -> None:
        self._role = make_replay_server(job)


class LearnerHost(Host):
    def start(self, job: Job, tensors: bytes) -> None:
        self._role = self._learner = make_learner(job, tensors)

    def snapshot(self) -> Snapshot:
        began = time.perf_counter()
        return Snapshot(self._learner.snapshot(), time.perf_counter() - began)
