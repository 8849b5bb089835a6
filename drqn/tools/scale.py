"""The scaling experiment: the same training, timed with different numbers of actors."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..common.config import values
from ..common.config.settings import parse_value
from ..common.errors import DrqnError
from ..common.log import log
from ..distributed.cluster import joined
from ..reports.scaling import ScalingReport
from ..training.resolve import resolve
from ..training.resources import allocate
from .trial import timed_flags, trial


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
    report = ScalingReport(out)
    flags = timed_flags(given, "scale", "num_actors") | {"run_dir": out}
    configs = [resolve(preset, config, flags | {"num_actors": n}) for n in counts]
    settings = configs[0].settings
    if not settings.envs_per_actor and settings.num_envs < counts[-1]:
        if "num_envs" in configs[0].given:
            raise DrqnError(f"{counts[-1]} actors need a --num-envs of at least as many.")
        log(f"Every count gets {counts[-1]} environments, so that each actor has one.")
        configs = [replace(r, settings=replace(r.settings, num_envs=counts[-1])) for r in configs]
    fewest = counts[0] * settings.envs_per_actor if settings.envs_per_actor else settings.num_envs
    if settings.exploration == "ladder" and fewest == 1:
        raise DrqnError("One environment cannot span the ladder of ε; raise --num-envs.")
    with joined(settings.address) as cluster:
        allocations = [allocate(resolved, cluster) for resolved in configs]
        report.begin()
        for resolved, resources in zip(configs, allocations, strict=True):
            log(f"Timing --num-actors {resources.settings.num_actors}, once learning has begun.")
            report.add(trial(resolved, resources, warm_seconds, seconds))
    return report
