"""Runs a sweep's cells in processes of their own, as many at once as the machine has room for."""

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

from ..common.errors import DrqnError, blaming
from ..common.notices import notice
from .grid import LOG, Cell
from .interrupts import deferred_signals
from .resolve import Values

TICK_SECONDS = 0.1
SAVING_SECONDS = 45  # that a cell gets to stop
STARTING_SECONDS = 300


class Job:
    """A cell at work."""

    def __init__(self, cell: Cell, share: Values) -> None:
        """`share` holds the settings that fit it beside the others, which are not recorded."""
        self.cell, self.device, self._log = cell, share.get("device"), cell.folder.path / LOG
        self._said, self._silence = -1, 0.0
        if (left := _time_left(cell)) is not None:
            share = share | {"max_time": max(left, 0.001)}
        order = {"preset": cell.preset, "config": cell.config, "share": share}
        flags = cell.flags | {"run_dir": str(cell.folder.path)}
        line = json.dumps(order | {"flags": flags, "code": cell.request.task.code.hashes})
        with blaming(f"Starting {cell.folder.path}"):
            cell.folder.path.mkdir(parents=True, exist_ok=True)
            with self._log.open("ab") as log:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.cell"],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env={"OMP_NUM_THREADS": "1"} | os.environ,
                    text=True,
                )
            print(line, file=self.process.stdin, flush=True)

    def has_ended(self) -> bool:
        """A cell reports every ten seconds. One that is too stuck to notice so itself is killed."""
        with suppress(OSError):
            said = self._log.stat().st_size
            self._said, self._silence = said, (self._silence + TICK_SECONDS) * (said == self._said)
        request = self.cell.request
        starting = STARTING_SECONDS + 1000 * request.profile.step_seconds
        if self._silence > request.settings.silence_limit + starting:
            self.process.kill()
        return self.process.poll() is not None

    def report(self) -> bool:
        """Whether it succeeded."""
        self.process.communicate()
        status, said = self.process.returncode, [""]
        with suppress(OSError):
            said += self._log.read_text("utf-8", "replace").splitlines()
        outcome = f"failed with status {status}: {said[-1]}" if status else said[-1]
        print(f"{self.cell.folder.path.name}: {outcome}", flush=True)
        return not status


def sweep(cells: Sequence[Cell], jobs: int | None) -> None:
    waiting = deque(cell for cell in cells if not _is_finished(cell))
    if not waiting:
        notice(f"All {len(cells)} cells are finished.")
        return
    jobs, share, gpus = _share_machine(cells, jobs)
    notice(f"Running {len(waiting)} of {len(cells)} cells, {jobs} at a time.")
    running: list[Job] = []
    failed = 0
    with deferred_signals() as caught:
        try:
            while (waiting or running) and not caught:
                while waiting and len(running) < jobs:
                    cell, taken = waiting.popleft(), [job.device for job in running]
                    free_to_choose = gpus and cell.settings.device in ("auto", "cuda")
                    place = {"device": min(gpus, key=taken.count)} if free_to_choose else {}
                    running.append(Job(cell, share | place))
                time.sleep(TICK_SECONDS)
                for job in [job for job in running if job.has_ended()]:
                    running.remove(job)
                    failed += not job.report()
        finally:
            _stop(running)
    if failed:
        raise DrqnError(
            f"{failed} of {len(cells)} cells failed; the same command tries them again."
        )


def _stop(running: list[Job]) -> None:
    for job in running:
        job.process.terminate()
    deadline = time.monotonic() + SAVING_SECONDS
    for job in running:
        with suppress(subprocess.TimeoutExpired):
            job.process.wait(deadline - time.monotonic())
        job.process.kill()
        job.process.communicate()


def _time_left(cell: Cell) -> float | None:
    """--max-time is a cell's whole budget here, so that one that was interrupted gets no more."""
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
    from .device import usable_gpus  # --dry-run needs no torch
    from .machine import fit
    from .memory import usable_memory

    requests = list({id(cell.request): cell.request for cell in cells}.values())
    given, cpus = frozenset().union(*(request.given for request in requests)), joblib.cpu_count()
    share: Values = {}
    if any(request.settings.address for request in requests):
        return jobs or 1, share, []
    fits = [fit(request) for request in requests]
    on_gpu = any(fitted.device != "cpu" for fitted in fits)
    if not on_gpu and len(cells) >= cpus and not given & {"num_actors", "serial"}:
        share["serial"] = True
    settings = [replace(fitted.settings, **share) for fitted in fits]
    busy = max(1 if s.serial else s.num_actors + fits[0].learner_threads for s in settings)
    jobs = min(len(cells), jobs or max(1, cpus // busy))
    if jobs > 1 and not given & {"replay_steps", "replay_bytes", "redis_url"}:
        share["replay_bytes"] = usable_memory() // 2 // jobs
    gpus = [f"cuda:{gpu}" for gpu in usable_gpus()] if on_gpu else []
    return jobs, share, gpus if len(gpus) > 1 else []
