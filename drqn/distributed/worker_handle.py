"""The driver's handle on a worker, and the policy by which workers are restarted."""

from collections import deque
from collections.abc import Container
from enum import IntEnum
from importlib.metadata import version
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ..common.custom_code import Code
from ..common.errors import DrqnError, describe
from ..common.interfaces import WorkReport
from .placement import Placement

WORK_SECONDS = 0.25
CALLS_QUEUED = 3  # so that no role ever waits for the driver
START_SECONDS = 300

# Faults in a row, each after less than HEALTHY_SECONDS of work, that end the run. An error or a
# hang is likely to come again. A death may be a pre-emption, which says nothing of the role.
MOST_ERRORS, MOST_DEATHS, HEALTHY_SECONDS = 3, 10, 300


class FaultError(DrqnError):
    """A fault that a new process may not meet again, of which `most` in a row end the run."""

    def __init__(self, message: str, most: int, cause: BaseException | None = None) -> None:
        super().__init__(message)
        self.most, self.__cause__ = most, cause


class RestartPolicy:
    """Decides when to stop restarting something."""

    def __init__(self) -> None:
        self._faults, self.worked = 0, 0.0  # seconds

    def record_failure(self, fault: DrqnError) -> None:
        """Raises a fault that is one too many, or that drqn itself found in the run."""
        if not isinstance(fault, FaultError):
            raise fault
        self._faults = 1 if self.worked >= HEALTHY_SECONDS else self._faults + 1
        self.worked = 0.0
        if self._faults >= fault.most:
            message = f"{str(fault)[:-1]}, which makes {self._faults} faults in a row."
            raise DrqnError(message) from fault.__cause__


class WorkerState(IntEnum):
    """How far a worker has come in starting."""

    STOPPED = 0
    PLACING = 1  # Ray is looking for a node
    STARTING = 2
    READY = 3


class WorkerHandle:
    """The driver's end of a Ray actor of the class `kind`: its calls, its state and any fault."""

    def __init__(self, name: str, kind: Any, placement: Placement, silence_limit: float) -> None:
        self.name, self._kind, (self._options, self._variables) = name, kind, placement
        self._silence_limit = silence_limit
        self.restarts, self.state = RestartPolicy(), WorkerState.STOPPED
        self.calls: deque[Any] = deque()  # oldest first
        self.fault: DrqnError | None = None
        self._process: Any = None
        self._silence = 0.0

    @property
    def is_working(self) -> bool:
        return self.state == WorkerState.READY and not self.fault

    @property
    def hangs(self) -> bool:
        starting = START_SECONDS if self.state != WorkerState.READY else 0
        return self._silence > max(self._silence_limit, starting)

    @property
    def awaits_cpu(self) -> bool:
        return self.state == WorkerState.PLACING and self._options["num_cpus"] > 0

    def start(self, code: tuple[Code, bytes | None], *arguments: Any) -> None:
        self.stop()
        # Ray would keep a record of every shift, and its memory would grow for hours.
        self._process = self._kind.options(**self._options, enable_task_events=False).remote()
        self.state = WorkerState.PLACING
        self.ask("set_up", version("drqn"), *code, self._variables)
        self.ask("start", *arguments)

    def stop(self) -> None:
        if self._process:
            ray.kill(self._process)
        self._process, self.state, self.fault, self._silence = None, WorkerState.STOPPED, None, 0.0
        self.calls.clear()

    def ask(self, method: str, *arguments: Any) -> None:
        self.calls.append(getattr(self._process, method).remote(*arguments))

    def keep_busy(self) -> None:
        while self.is_working and len(self.calls) < CALLS_QUEUED:
            self.ask("work", WORK_SECONDS)

    def collect(self, answered: Container[Any]) -> list[Any]:
        """The results of calls, after a wait of WORK_SECONDS. Any failure is left in `fault`."""
        results = []
        if self.calls and not self.awaits_cpu:
            self._count_silence()
        while self.calls and self.calls[0] in answered:
            self._silence = 0.0
            try:
                results.append(ray.get(self.calls.popleft()))
            except RayError as error:
                self.fault = self.fault or self._explain(error)
            if not self.fault:
                self.state = WorkerState(min(self.state + 1, WorkerState.READY))
        self.restarts.worked += sum(r.seconds for r in results if isinstance(r, WorkReport))
        return results

    def _count_silence(self) -> None:
        """Counts a wait. The clock would take a suspended run for a hung one."""
        self._silence += WORK_SECONDS
        if self.hangs:
            message = f"{self.name} has not answered for {self._silence:.0f} seconds."
            self.fault = self.fault or FaultError(message, MOST_ERRORS)

    def _explain(self, error: RayError) -> DrqnError:
        if not isinstance(error, RayTaskError):
            return FaultError(f"{self.name} died: it crashed, or was killed.", MOST_DEATHS, error)
        if isinstance(error.cause, DrqnError):
            found = type(error.cause)(str(error.cause))
            found.__cause__ = error
            return found
        return FaultError(f"{self.name} failed ({describe(error.cause)}).", MOST_ERRORS, error)
