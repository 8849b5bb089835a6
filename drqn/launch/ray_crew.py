"""The roles as Ray actors, each in a process of its own."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..common.errors import DrqnError, describe
from ..common.ports import Role, Shift
from .crew import take_turn
from .roles import Job, make_actor, make_learner, make_replay_server

SHIFT_SECONDS = 0.25
GRACE_SECONDS = 3
SILENCE_LIMIT = 300  # seconds without an answer, after which a role counts as hung

WORKER_ENVIRONMENT = {
    # Keep freed memory: returning large tensors to the system and faulting them in again
    # makes an update on the CPU a third slower.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    # By default an idle thread spins for milliseconds, on a core that an actor could use.
    "GOMP_SPINCOUNT": "3000",
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",  # the learner sees the driver's GPUs
}


class Host:
    """Runs one role in shifts, between which Ray can deliver other calls."""

    def start(self, make: Callable[..., Role], *arguments: Any) -> None:
        if make is make_actor:
            os.nice(5)  # where cores are short, the learner comes first
        self._role: Any = make(*arguments)

    def work(self, seconds: float) -> Shift:
        began, busy = time.perf_counter(), 0.0
        while True:
            busy += take_turn(self._role) or 0.0
            if (elapsed := time.perf_counter() - began) >= seconds:
                return Shift(self._role.report(), busy, elapsed)

    def call(self, method: str) -> Any:
        return getattr(self._role, method)()


@dataclass(slots=True, eq=False)
class Member:
    name: str
    host: Any
    silence: float = 0.0  # seconds


def _hung(member: Member) -> DrqnError:
    return DrqnError(f"{member.name} has not answered for {SILENCE_LIMIT} seconds.")


def _result(call: Any, member: Member) -> Any:
    try:
        return ray.get(call, timeout=SILENCE_LIMIT)
    except RayTaskError as error:
        if isinstance(error.cause, DrqnError):
            raise DrqnError(str(error.cause)) from error
        raise DrqnError(f"{member.name} failed ({describe(error.cause)}).") from error
    except GetTimeoutError:
        raise _hung(member) from None
    except RayError as error:
        raise DrqnError(f"{member.name} died: its process crashed or was killed.") from error


class RayCrew:
    def __init__(self, job: Job, tensors: bytes) -> None:
        self._members: list[Member] = []
        self._calls: dict[Any, Member] = {}  # oldest first
        try:
            self._learner = self._hire(
                "The learner", job.learner_threads, make_learner, job, tensors
            )
            self._server = self._hire("The replay server", 1, make_replay_server, job)
            self._actors = [
                self._hire(f"Actor {index}", 1, make_actor, job, index)
                for index in range(job.settings.num_actors)
            ]
            self._await_all()
        except BaseException:
            self._kill()
            raise
        # Shifts are queued ahead, so that no role ever waits for the driver.
        self._assign(3 * self._members)

    def advance(self) -> list[Shift]:
        answers = self._answers()
        self._assign(member for member, _ in answers)
        return [shift for _, shift in answers]

    def pause(self) -> list[Shift]:
        # Actors get a moment to hand in their scores, but a slow one must not hold up the save.
        ray.wait(list(self._calls), num_returns=len(self._calls), timeout=GRACE_SECONDS)
        shifts = [shift for _, shift in self._answers()]
        self._calls = {call: m for call, m in self._calls.items() if m not in self._actors}
        self._assign([self._server], seconds=0)  # to count the last rounds
        return shifts + self._await_all()

    def snapshot(self) -> tuple[int, bytes]:
        snapshot: tuple[int, bytes] = _result(
            self._learner.host.call.remote("snapshot"), self._learner
        )
        return snapshot

    def close(self) -> None:
        with suppress(RayError):  # environments may hold windows, files or processes
            ray.get(
                [actor.host.call.remote("close") for actor in self._actors], timeout=GRACE_SECONDS
            )
        self._kill()

    def _kill(self) -> None:
        for member in self._members:
            ray.kill(member.host)

    def _hire(self, name: str, threads: int, make: Callable[..., Role], *arguments: Any) -> Member:
        variables = WORKER_ENVIRONMENT | {
            "HOME": os.path.expanduser("~"),  # noqa: PTH111 - Ray's own is a temporary folder
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "OMP_NUM_THREADS": str(threads),
        }
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        # No CPU is reserved, so that more actors than CPUs share them instead of waiting for ever.
        options = {
            "num_cpus": 0,
            "scheduling_strategy": here,
            "runtime_env": {"env_vars": variables},
        }
        member = Member(name, ray.remote(Host).options(**options).remote())
        self._members.append(member)
        self._calls[member.host.start.remote(make, *arguments)] = member
        return member

    def _assign(self, members: Iterable[Member], seconds: float = SHIFT_SECONDS) -> None:
        for member in members:
            self._calls[member.host.work.remote(seconds)] = member

    def _answers(self) -> list[tuple[Member, Any]]:
        ready, _ = ray.wait(list(self._calls), num_returns=len(self._calls), timeout=SHIFT_SECONDS)
        answers = [(member := self._calls.pop(call), _result(call, member)) for call in ready]
        for member in set(self._calls.values()):
            # Counted in waits, not by the clock, so that a suspended run is not taken for hung.
            member.silence += SHIFT_SECONDS
            if member.silence > SILENCE_LIMIT:
                raise _hung(member)
        for member, _ in answers:
            member.silence = 0.0
        return answers

    def _await_all(self) -> list[Any]:
        results = []
        while self._calls:
            results += [result for _, result in self._answers()]
        return results
