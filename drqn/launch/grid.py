"""The cells of a sweep: a run for each combination of values."""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ..common.errors import DrqnError, IgnoredSettingError
from ..common.rules import flag
from ..common.settings import Settings, parse_value
from ..runs.config import read_config
from ..runs.folder import RunFolder
from .resolve import Request, Values, default_folder, resolve

MOST_CELLS = 10_000


@dataclass(frozen=True, slots=True)
class Cell:
    preset: str | None
    config: str | None
    flags: Values
    folder: RunFolder
    request: Request  # of the cell with these values and the first seed

    @property
    def settings(self) -> Settings:
        return self.request.settings

    def arguments(self, more: Values) -> list[str]:
        """For `drqn train`. A Redis URL is left to the environment."""
        words = [self.preset] if self.preset else []
        words += [f"--config={self.config}"] if self.config else []
        for name, value in (self.flags | more | {"run_dir": self.folder.path}).items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            elif isinstance(value, tuple):
                words += [flag(name), *value]
            elif name != "redis_url":
                words.append(f"{flag(name)}={_written(value)}")
        return words

    def summary(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self.folder.summary.read_bytes()))
        return {}


def _written(value: object) -> str:
    if isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _folder_name(values: Values) -> str:
    plain = ",".join(f"{name.replace('_', '-')}={_written(v)}" for name, v in values.items())
    safe = re.sub(r"[^\w.,=+-]+", "_", plain, flags=re.ASCII)[:150]
    return safe if safe == plain else f"{safe}-{hashlib.sha256(plain.encode()).hexdigest()[:8]}"


def make_cells(
    preset: str | None, config: str | None, given: Mapping[str, Sequence[object]], out: str | None
) -> list[Cell]:
    """Each is checked as `drqn train` would check it. Seeds vary slowest."""
    if "run_dir" in given:
        raise DrqnError("A sweep has many run folders; name their parent with --out.")
    axes = {name: _distinct(name, values) for name, values in given.items()}
    if math.prod(map(len, axes.values())) > MOST_CELLS:
        raise DrqnError(f"This sweep has over {MOST_CELLS:,} cells.")
    seeds = [{"seed": seed} for seed in axes.pop("seed", [])] or [{}]
    varied = [name for name, values in axes.items() if len(values) > 1]
    fixed = {name: values[0] for name, values in axes.items() if name not in varied}
    shared = (read_config(Path(config).expanduser()).settings if config else {}) | fixed
    usual = default_folder(preset or (None if "env" in shared else "grid"), shared)
    parent = Path(out).expanduser() if out else usual.with_name(f"sweep-{usual.name}")

    def folder(flags: Values) -> Path:
        named = {name: flags[name] for name in (*varied, "seed") if name in flags}
        return parent / (_folder_name(named) or "run")

    checked: dict[Path, tuple[Values, Request]] = {}
    ignored: dict[str, DrqnError] = {}
    for combination in product(*axes.values()):
        flags = dict(zip(axes, combination, strict=True))
        while (place := folder(flags | seeds[0])) not in checked:
            try:
                checked[place] = (
                    flags,
                    resolve(preset, config, flags | seeds[0] | {"run_dir": place}),
                )
            except IgnoredSettingError as error:  # --burn-in, say, in the cells of --core none
                if flags.pop(error.name, None) is None:
                    raise
                ignored[error.name] = error
    for name, unused in ignored.items():
        if not any(name in flags for flags, _ in checked.values()):
            raise unused
    return [
        Cell(preset, config, flags | seed, RunFolder(folder(flags | seed)), request)
        for seed in seeds
        for flags, request in checked.values()
    ]


def _distinct(name: str, values: Sequence[object]) -> list[Any]:
    parsed = (parse_value(name, value) for value in values)
    return list({_written(value): value for value in parsed}.values())
