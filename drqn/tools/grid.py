"""The cells of a sweep: a run for each combination of values."""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..common.config.rules import Scope, flag
from ..common.config.settings import Settings, parse_value
from ..common.config.values import written
from ..common.errors import DrqnError, IgnoredSettingError
from ..common.types import Profile
from ..presets.defaults import for_another_budget
from ..runs.config import read_config
from ..runs.experiment import Experiment
from ..runs.folder import CONFIG, RunFolder
from ..training.resolve import ResolvedConfig, Values, default_folder, resolve

MOST_CELLS = 10_000
LOG = "train.log"


@dataclass(frozen=True, slots=True)
class Cell:
    """One run of a sweep."""

    preset: str | None
    config: str | None
    flags: Values
    folder: RunFolder
    resolved: ResolvedConfig  # of a new run with these values, but for the seed

    @property
    def settings(self) -> Settings:
        return self.resolved.settings

    @property
    def experiment(self) -> Experiment:
        seeded = replace(self.settings, seed=self.flags.get("seed", self.settings.seed))
        return replace(self.resolved.experiment, settings=seeded)

    def once_resumed(self, held: Experiment) -> Experiment:
        """An earlier run's experiment, with the defaults that follow this cell's --total-steps."""
        if held.preset or self.resolved.factory.is_atari:
            return held
        moved = for_another_budget(vars(held.settings), self.resolved.profile, vars(self.settings))
        unnamed = {name: moved[name] for name in moved.keys() - self.resolved.given}
        return replace(held, settings=replace(held.settings, **unnamed))

    def arguments(self) -> list[str]:
        """The arguments of `drqn train` for it. A Redis URL is left to the environment."""
        words = [self.preset] if self.preset else []
        words += [f"--config={self.config}"] if self.config else []
        for name, value in (self.flags | {"run_dir": self.folder.path}).items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            elif isinstance(value, tuple) and name == "wrappers":
                words += [flag(name), *map(str, value)]
            elif name != "redis_url":
                words.append(f"{flag(name)}={written(value)}")
        return words

    def summary(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self.folder.summary.read_bytes()))
        return {}


def _folder_name(values: Values) -> str:
    plain = ",".join(f"{name.replace('_', '-')}={written(v)}" for name, v in values.items())
    safe = re.sub(r"[^\w.,=+-]+", "_", plain, flags=re.ASCII)[:150]
    return safe if safe == plain else f"{safe}-{hashlib.sha256(plain.encode()).hexdigest()[:8]}"


def make_cells(
    preset: str | None, config: str | None, given: Mapping[str, Sequence[object]], out: str | None
) -> list[Cell]:
    """A sweep's cells, each checked as `drqn train` would check it. Seeds vary slowest."""
    if "run_dir" in given:
        raise DrqnError("A sweep has many run folders; name their parent with --out.")
    axes = {name: _distinct(name, values) for name, values in given.items()}
    if math.prod(map(len, axes.values())) > MOST_CELLS:
        raise DrqnError(f"This sweep has over {MOST_CELLS:,} cells.")
    seeds = [{"seed": seed} for seed in axes.pop("seed", [])] or [{}]
    varied = [name for name, values in axes.items() if len(values) > 1]
    fixed = {name: values[0] for name, values in axes.items() if name not in varied}
    shared = (read_config(Path(config).expanduser()).settings if config else {}) | fixed

    checked: dict[str, tuple[Values, ResolvedConfig]] = {}
    ignored: dict[str, DrqnError] = {}
    profiles: dict[str, Profile] = {}

    def name_of(flags: Values) -> str:
        named = {name: flags[name] for name in (*varied, "seed") if name in flags}
        return _folder_name(named) or "run"

    with TemporaryDirectory() as empty:  # so that each is the experiment that a new run would be
        for combination in product(*axes.values()):
            flags = dict(zip(axes, combination, strict=True))
            while name_of(flags) not in checked:
                try:
                    resolved = resolve(preset, config, flags | {"run_dir": empty}, profiles)
                    checked[name_of(flags)] = flags, resolved
                except IgnoredSettingError as error:  # --burn-in, say, in the cells of --core none
                    if flags.pop(error.name, None) is None:
                        raise
                    ignored[error.name] = error
    for name, unused in ignored.items():
        if not any(name in flags for flags, _ in checked.values()):
            raise unused
    cells = [
        Cell(preset, config, flags | seed, RunFolder(name_of(flags | seed)), resolved)
        for seed in seeds
        for flags, resolved in checked.values()
    ]
    if out:
        return _placed(cells, Path(out).expanduser())
    origin = preset or (None if "env" in shared else "grid")
    usual = default_folder(origin, shared)
    family = default_folder(origin, {"env": shared["env"]} if origin is None else {}).name
    return _placed(cells, _parent(cells, usual.with_name(f"sweep-{usual.name}"), family))


def _runs_in(parent: Path) -> dict[Path, Experiment]:
    folders = (RunFolder(path.parent) for path in sorted(parent.glob(f"*/{CONFIG}")))
    return {f.path: Experiment.saved_in(f) for f in folders if f.checkpoints()}


def _key(experiment: Experiment, scope: Scope) -> str:
    return json.dumps(experiment.values(scope), sort_keys=True)


def _parent(cells: list[Cell], usual: Path, family: str) -> Path:
    """The folder of an earlier sweep that this one extends, or else the usual one if it is free."""
    wanted = cache(lambda: {_key(cell.experiment, Scope.TUNABLE) for cell in cells})
    siblings = usual.parent.glob(f"sweep-{re.sub('-[0-9a-f]{8}$', '', family)}*")
    for parent in (usual, *sorted(siblings)):
        runs = _runs_in(parent).values()
        if runs and all(
            _key(cells[0].once_resumed(run), Scope.TUNABLE) in wanted() for run in runs
        ):
            return parent
    held_runs = _runs_in(usual)
    if not any(_clash(cell, held_runs.get(usual / cell.folder.path)) for cell in cells):
        return usual
    mark = hashlib.sha256(_key(cells[0].experiment, Scope.TUNABLE).encode()).hexdigest()[:8]
    return Path(f"{usual}-{mark}")


def _clash(cell: Cell, held: Experiment | None) -> list[str]:
    return cell.experiment.differences(cell.once_resumed(held), Scope.TUNABLE) if held else []


def _placed(cells: list[Cell], parent: Path) -> list[Cell]:
    """The cells, each in the folder of its name, or in one where an earlier sweep ran it."""
    held, names = _runs_in(parent), {parent / cell.folder.path for cell in cells}
    spare = {_key(run, Scope.EFFORT): path for path, run in held.items() if path not in names}
    placed = []
    for cell in cells:
        if (path := parent / cell.folder.path) not in held and spare:
            path = spare.pop(_key(cell.experiment, Scope.EFFORT), path)
        if differences := _clash(cell, held.get(path)):
            other = " and ".join(name if name == "code" else flag(name) for name in differences[:3])
            raise DrqnError(f"{path} holds a run with other {other}; choose another --out.")
        RunFolder(path).saved_config()  # which refuses a folder with foreign files
        placed.append(replace(cell, folder=RunFolder(path)))
    return placed


def _distinct(name: str, values: Sequence[object]) -> list[Any]:
    parsed = (parse_value(name, value) for value in values)
    return list({written(value): value for value in parsed}.values())
