"""The search for runs, and their grouping by experiment."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import DecodeError, json

from ..common.config.rules import Scope
from ..common.errors import DrqnError
from ..common.log import log
from ..runs.experiment import FOLLOWS, Experiment
from ..runs.folder import METRICS, RunFolder


class Run(NamedTuple):
    """A run that has been found on disk."""

    folder: RunFolder
    experiment: Experiment

    def rows(self) -> Iterator[dict[str, Any]]:
        for line in self.folder.metrics.read_bytes().splitlines():
            with suppress(DecodeError):  # cut short by a crash
                yield json.decode(line, type=dict[str, Any])

    def env_steps(self) -> int:
        return max((row.get("env_steps", 0) for row in self.rows()), default=0)


def find_runs(paths: Iterable[str | Path]) -> list[Run]:
    """The runs at these paths, each of which is a run or has runs anywhere inside."""
    runs: dict[Path, Run] = {}
    for path in (Path(path).expanduser() for path in paths):
        folders = [RunFolder(file.parent) for file in sorted(path.rglob(METRICS))]
        if not (folders := [folder for folder in folders if folder.config.exists()]):
            raise DrqnError(f"{path} holds no run with metrics.")
        for folder in folders:
            runs[folder.path.resolve()] = Run(folder, Experiment.saved_in(folder))
    return list(runs.values())


def group(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Groups of runs, by a label that names what differs. None has two runs of one seed."""
    groups = {}
    for label, members in _by_differences(runs, Scope.EFFORT).items():
        parts = {"": members}
        if len({run.experiment.settings.seed for run in members}) < len(members):
            parts = _by_differences(members, Scope.INCIDENTAL)  # such as a sweep over --device
        for words, part in parts.items():
            groups[f"{label}, {words}" if len(parts) > 1 else label] = _one_for_each_seed(part)
    return groups


def _by_differences(runs: Sequence[Run], scope: Scope) -> dict[str, list[Run]]:
    """Runs by their preset and the settings within `scope` that differ among its runs."""
    values = [run.experiment.values(scope) for run in runs]
    presets = [run.experiment.preset for run in runs]
    differing = {
        preset: _differing([v for v, name in zip(values, presets, strict=True) if name == preset])
        for preset in set(presets)
    }
    groups: dict[str, list[Run]] = {}
    for run, preset, own in zip(runs, presets, values, strict=True):
        words = [f"{name}={_plain(own[name])}" for name in differing[preset] if name in own]
        origin = [preset or own["env"]] * (len(differing) > 1 or not words)
        groups.setdefault(", ".join([*origin, *words]), []).append(run)
    return groups


def _differing(runs: list[dict[str, Any]]) -> list[str]:
    """The settings that take several values among the runs that use them, less followers."""

    def count(*names: str) -> int:
        return len({tuple(_plain(run.get(n)) for n in names) for run in runs if names[0] in run})

    def follows(name: str) -> bool:
        return name in FOLLOWS and count(FOLLOWS[name], name) == count(FOLLOWS[name])

    names = dict.fromkeys(name for run in runs for name in run if name not in ("seed", "env_dir"))
    return [name for name in names if count(name) > 1 and not follows(name)]


def _one_for_each_seed(runs: list[Run]) -> list[Run]:
    """The run that got furthest with each seed, since a copy or a repeat is no more evidence."""
    kept: dict[int, Run] = {}
    for run in sorted(runs, key=Run.env_steps, reverse=True):
        if (first := kept.setdefault(run.experiment.settings.seed, run)) is not run:
            log(f"{run.folder.path} repeats {first.folder.path}, seed and all, and is left out.")
    return list(kept.values())


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return str(dict(sorted(value.items())))
    return f"{value:.12g}" if isinstance(value, float) else str(value)
