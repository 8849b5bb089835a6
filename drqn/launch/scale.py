"""The scaling experiment: the same training, timed with different numbers of actors."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from ..common import values
from ..common.errors import DrqnError, blaming
from ..common.notices import notice
from ..common.rules import flag
from ..common.settings import parse_settings, parse_value
from ..reports.scaling import Measurement, ScalingReport
from ..runs.metrics import Row
from ..runs.monitor import Monitor
from .cluster import joined
from .machine import Fit, fit
from .muster import Mustered, muster
from .resolve import Request, resolve
from .train import first_checkpoint

# A measurement has its own length, and saves and evaluates nothing.
NOT_FOR_SCALING = (
    "num_actors", "total_steps", "max_time", "run_dir", "serial", "save_replay", "log_interval",
    "checkpoint_interval", "eval_episodes", "eval_epsilon", "eval_max_steps",
)  # fmt: skip


def scale(
    preset: str | None,
    config: str | os.PathLike[str] | None,
    given: Mapping[str, object],
    actors: Sequence[object],
    warm_up: object,
    measure: object,
    out: Path,
) -> ScalingReport:
    counts = sorted({parse_value("actors", count, values.count(1, 4096)) for count in actors})
    warm_seconds = parse_value("warm_up", warm_up, values.duration)
    seconds = parse_value("measure", measure, values.duration)
    flags, report = parse_settings(given), ScalingReport(out)
    for name in set(flags) & set(NOT_FOR_SCALING):
        raise DrqnError(f"{flag(name)} would be ignored: it does not apply to `drqn scale`.")
    fixed = {"total_steps": 10**13, "run_dir": out, "serial": False}
    requests = [resolve(preset, config, flags | fixed | {"num_actors": n}) for n in counts]
    settings = requests[0].settings
    if settings.exploration == "ladder" and settings.num_envs == 1:
        raise DrqnError("One environment cannot span the ladder of ε; raise --envs-per-actor.")
    with joined(settings.address) as cluster:
        fits = [fit(request, cluster) for request in requests]
        report.begin()
        for request, fitted in zip(requests, fits, strict=True):
            notice(f"Timing --num-actors {fitted.settings.num_actors}, once learning has begun.")
            report.add(_trial(request, fitted, warm_seconds, seconds))
    return report


def _trial(request: Request, fitted: Fit, warm_up: float, seconds: float) -> Measurement:
    checkpoint, settings = first_checkpoint(request), fitted.settings
    monitor = Monitor(checkpoint.header.progress, time.monotonic(), recent=seconds)
    with ExitStack() as stack:
        run = muster(stack, request, fitted, checkpoint, monitor)

        def watch(limit: float, until: Callable[[Row], bool] = lambda row: False) -> Iterator[Row]:
            deadline = time.monotonic() + limit
            while time.monotonic() < deadline:
                run.crew.advance()
                yield (row := monitor.row())
                if until(row):
                    return

        while not monitor.progress().updates:
            run.crew.advance()
        list(watch(settings.silence_limit, lambda row: row["live_actors"] == settings.num_actors))
        list(watch(warm_up))
        before = _counters(run, monitor)
        rows = list(watch(seconds))
        elapsed, steps, updates, loss_steps, received, sent = (
            now - then for now, then in zip(_counters(run, monitor), before, strict=True)
        )
    return Measurement(
        actors=settings.num_actors,
        live_actors=min(row["live_actors"] for row in rows),
        steps_per_second=steps / elapsed,
        updates_per_second=updates / elapsed,
        replay_ratio=loss_steps / max(1, steps),
        weight_lag=fmean(row["weight_lag"] or 0 for row in rows),
        redis_in_mb_per_second=received / 1e6 / elapsed,
        redis_out_mb_per_second=sent / 1e6 / elapsed,
        bottleneck=rows[-1]["bottleneck"],
    )


def _counters(run: Mustered, monitor: Monitor) -> tuple[float, ...]:
    now = monitor.progress()
    with blaming("Reading Redis's traffic"):
        return now.wall_seconds, now.env_steps, now.updates, now.loss_steps, *run.redis.traffic()
