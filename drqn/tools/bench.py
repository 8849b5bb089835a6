"""`drqn bench`: each stage beside its ceiling, then the whole."""

import os
from collections.abc import Mapping
from dataclasses import replace
from tempfile import TemporaryDirectory

import joblib

from ..common.config import values
from ..common.config.settings import parse_value
from ..common.log import log
from ..distributed.cluster import joined
from ..reports.bench import Bench
from ..training.resolve import resolve
from ..training.resources import allocate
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
        resolved = resolve(preset, config, flags | {"run_dir": unused})
    if "learning_starts" not in flags:
        fill = min(FILL_STEPS, resolved.settings.learning_starts)
        resolved = replace(resolved, settings=replace(resolved.settings, learning_starts=fill))
    with joined(resolved.settings.address) as cluster:
        resources = allocate(resolved, cluster)
        log("Timing each stage on one core.")
        stages = time_stages(resolved, resources, seconds)
        log(f"Timing the whole, with --num-actors {resources.settings.num_actors}.")
        whole = trial(resolved, resources, WARM_SHARE * seconds, seconds)
    cpus = joblib.cpu_count() + (cluster.cpus_elsewhere if cluster else 0)
    return Bench.of(stages, whole, cpus, on_gpu=resources.device != "cpu")
