"""The timing of a whole run for a while, once it has begun to learn."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from statistics import fmean

from ..common.config.rules import flag
from ..common.config.settings import parse_settings
from ..common.errors import DrqnError, wrap_errors
from ..reports.scaling import Measurement
from ..runs.metrics import Row
from ..runs.monitor import Monitor
from ..training.resolve import ResolvedConfig, Values
from ..training.resources import Resources
from ..training.start import StartedRun, first_checkpoint, start_run

# A measurement has its own length, and saves and evaluates nothing.
NOT_FOR_TIMING = (
    "total_steps", "max_time", "run_dir", "serial", "save_replay", "log_interval",
    "checkpoint_interval", "eval_episodes", "eval_epsilon", "eval_max_steps",
)  # fmt: skip


def timed_flags(given: Mapping[str, object], command: str, *also_refused: str) -> Values:
    flags = parse_settings(given)
    for name in set(flags) & {*NOT_FOR_TIMING, *also_refused}:
        raise DrqnError(f"{flag(name)} would be ignored: it does not apply to `drqn {command}`.")
    return flags | {"total_steps": 10**13, "serial": False}


def trial(
    resolved: ResolvedConfig, resources: Resources, warm_up: float, seconds: float
) -> Measurement:
    checkpoint, settings = first_checkpoint(resolved), resources.settings
    monitor = Monitor(checkpoint.header.progress, time.monotonic(), recent=seconds)
    with ExitStack() as stack:
        run = start_run(stack, resolved, resources, checkpoint, monitor)

        def watch(limit: float, until: Callable[[Row], bool] = lambda row: False) -> Iterator[Row]:
            deadline = time.monotonic() + limit
            while time.monotonic() < deadline:
                run.runner.advance()
                yield (row := monitor.row())
                if until(row):
                    return

        while not monitor.progress().updates:
            run.runner.advance()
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


def _counters(run: StartedRun, monitor: Monitor) -> tuple[float, ...]:
    now = monitor.progress()
    with wrap_errors("Reading Redis's traffic"):
        return now.wall_seconds, now.env_steps, now.updates, now.loss_steps, *run.redis.traffic()
