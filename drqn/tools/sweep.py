"""`drqn sweep`: cells in processes of their own, as many at once as the machine has room for."""

import json
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import joblib

from ..common.errors import DrqnError, wrap_errors
from ..common.log import log
from ..training.resolve import Values
from ..training.signals import deferred_signals
from .grid import LOG, Cell

TICK_SECONDS = 0.1
SAVING_SECONDS = 45  # that a cell gets to stop
STARTING_SECONDS = 300


class CellProcess:
    """A cell's process. `share` holds unrecorded settings that fit it beside the others."""

    def __init__(self, cell: Cell, share: Values) -> None:
        self.cell, self.device, self._log = cell, share.get("device"), cell.folder.path / LOG
        self._said, self._silence = -1, 0.0
        if (left := _time_left(cell)) is not None:
            share = share | {"max_time": max(left, 0.001)}
        order = {"preset": cell.preset, "config": cell.config, "share": share}
        flags = cell.flags | {"run_dir": str(cell.folder.path)}
        line = json.dumps(order | {"flags": flags, "code": cell.resolved.factory.code.hashes})
        with wrap_errors(f"Starting {cell.folder.path}"):
            cell.folder.path.mkdir(parents=True, exist_ok=True)
            with self._log.open("ab") as log_file:
                self.child = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.cell"],
                    stdin=subprocess.PIPE,
                    stdout=log_file,
                    stderr=log_file,
                    env={"OMP_NUM_THREADS": "1"} | os.environ,
                    text=True,
                )
            print(line, file=self.child.stdin, flush=True)

    def has_ended(self) -> bool:
        """Whether it has ended. It is killed if it has been silent for too long."""
        with suppress(OSError):
            said = self._log.stat().st_size
            self._said, self._silence = said, (self._silence + TICK_SECONDS) * (said == self._said)
        resolved = self.cell.resolved
        starting = STARTING_SECONDS + 1000 * resolved.profile.step_seconds
        if self._silence > resolved.settings.silence_limit + starting:
            self.child.kill()
        return self.child.poll() is not None

    def report(self) -> bool:
        """Prints its outcome, and returns whether it succeeded."""
        self.child.communicate()
        status, said = self.child.returncode, [""]
        with suppress(OSError):
            said += self._log.read_text("utf-8", "replace").splitlines()
        outcome = f"failed with status {status}: {said[-1]}" if status else said[-1]
        print(f"{self.cell.folder.path.name}: {outcome}", flush=True)
        return not status


def sweep(cells: Sequence[Cell], jobs: int | None) -> None:
    waiting = deque(cell for cell in cells if not _is_finished(cell))
    if not waiting:
        log(f"All {len(cells)} cells are finished.")
        return
    jobs, share, gpus = _share_machine(cells, jobs)
    log(f"Running {len(waiting)} of {len(cells)} cells, {jobs} at a time.")
    running: list[CellProcess] = []
    failed = 0
    with deferred_signals() as caught:
        try:
            while (waiting or running) and not caught:
                while waiting and len(running) < jobs:
                    cell, taken = waiting.popleft(), [process.device for process in running]
                    free_to_choose = gpus and cell.settings.device in ("auto", "cuda")
                    place = {"device": min(gpus, key=taken.count)} if free_to_choose else {}
                    running.append(CellProcess(cell, share | place))
                time.sleep(TICK_SECONDS)
                for process in [process for process in running if process.has_ended()]:
                    running.remove(process)
                    failed += not process.report()
        finally:
            _stop(running)
    if failed:
        raise DrqnError(
            f"{failed} of {len(cells)} cells failed; the same command tries them again."
        )


def _stop(running: list[CellProcess]) -> None:
    for process in running:
        process.child.terminate()
    deadline = time.monotonic() + SAVING_SECONDS
    for process in running:
        with suppress(subprocess.TimeoutExpired):
            process.child.wait(deadline - time.monotonic())
        process.child.kill()
        process.child.communicate()


def _time_left(cell: Cell) -> float | None:
    """What is left of --max-time, which here is a cell's whole budget across resumes."""
    budget = cell.settings.max_time
    return budget and budget - cell.summary().get("wall_seconds", 0)


def _is_finished(cell: Cell) -> bool:
    summary, left = cell.summary(), _time_left(cell)
    trained = summary.get("env_steps", 0) >= cell.settings.total_steps
    trained = trained or (left is not None and left <= 0)
    return trained and (summary["eval_return_mean"] is not None or not cell.settings.eval_episodes)


def _share_machine(cells: Sequence[Cell], jobs: int | None) -> tuple[int, Values, list[str]]:
    """How many cells run at once, the settings that make them fit, and the GPUs to spread them on.

    With a cell for each CPU, one process for each cell wastes the least.
    """
    from ..training.device import usable_gpus  # --dry-run needs no torch
    from ..training.memory import usable_memory
    from ..training.resources import allocate

    configs = list({id(cell.resolved): cell.resolved for cell in cells}.values())
    given, cpus = frozenset().union(*(resolved.given for resolved in configs)), joblib.cpu_count()
    share: Values = {}
    if any(resolved.settings.address for resolved in configs):
        return jobs or 1, share, []
    allocations = [allocate(resolved) for resolved in configs]
    on_gpu = any(resources.device != "cpu" for resources in allocations)
    if not on_gpu and len(cells) >= cpus and not given & {"num_actors", "serial"}:
        share["serial"] = True
    settings = [replace(resources.settings, **share) for resources in allocations]
    busy = max(1 if s.serial else s.num_actors + allocations[0].learner_threads for s in settings)
    jobs = min(len(cells), jobs or max(1, cpus // busy))
    if jobs > 1 and not given & {"replay_steps", "replay_bytes", "redis_url"}:
        share["replay_bytes"] = usable_memory() // 2 // jobs
    gpus = [f"cuda:{gpu}" for gpu in usable_gpus()] if on_gpu else []
    return jobs, share, gpus if len(gpus) > 1 else []
