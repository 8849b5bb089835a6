"""`drqn bench`: each stage beside its ceiling, then the whole."""

import os
from collections.abc import Mapping
from dataclasses import replace
from tempfile import TemporaryDirectory

import joblib

from ..common import values
from ..common.notices import notice
from ..common.settings import parse_value
from ..reports.bench import Bench
from .cluster import joined
from .machine import fit
from .resolve import resolve
from .stages import WARM_SHARE, time_stages
from .trial import timed_flags, trial

FILL_STEPS = 4_000  # enough to sample from


def bench(
    preset: str | None,
    config: str | os.PathLike[str] | None,
    given: Mapping[str, object],
    measure: object,
) -> Bench:
    seconds, flags = parse_value("measure", measure, values.duration), timed_flags(given, "bench")
    with TemporaryDirectory() as unused:  # a run's folder also names its keys in Redis
        request = resolve(preset, config, flags | {"run_dir": unused})
    if "learning_starts" not in flags:
        fill = min(FILL_STEPS, request.settings.learning_starts)
        request = replace(request, settings=replace(request.settings, learning_starts=fill))
    with joined(request.settings.address) as cluster:
        fitted = fit(request, cluster)
        notice("Timing each stage on one core.")
        stages = time_stages(request, fitted, seconds)
        notice(f"Timing the whole, with --num-actors {fitted.settings.num_actors}.")
        whole = trial(request, fitted, WARM_SHARE * seconds, seconds)
    cpus = joblib.cpu_count() + (cluster.cpus_elsewhere if cluster else 0)
    return Bench.of(stages, whole, cpus, on_gpu=fitted.device != "cpu")
