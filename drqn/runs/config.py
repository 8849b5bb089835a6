"""Settings as TOML: a user's --config file, and a run's own config.toml."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from ..common.config.settings import RULES, Settings, parse_settings
from ..common.errors import DrqnError, describe
from .migrations import renamed

FORMAT_VERSION = 3  # of the run folder as a whole
LARGEST_FILE = 1_000_000  # bytes
# These say where a run happens, not what it is, and the URL may hold a password.
NOT_SAVED = ("run_dir", "address", "redis_url")


@dataclass(frozen=True, slots=True)
class Config:
    """The contents of a settings file."""

    settings: dict[str, Any] = field(default_factory=dict)
    preset: str | None = None
    format_version: int | None = None  # only in the files that drqn writes


def read_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise DrqnError(f"{path} is over 1 MB, which is too large for a settings file.")
        table = tomllib.loads(content.decode("utf-8-sig"))
    except (OSError, RecursionError, ValueError) as error:
        raise DrqnError(f"Could not read {path} as UTF-8 TOML ({describe(error)}).") from None
    version = table.pop("format_version", None)
    if version not in (None, *range(1, FORMAT_VERSION + 1)):
        raise DrqnError(f"{path} has format {version!r:.20}, which needs a newer drqn.")
    preset = next((table.pop(key) for key in list(table) if key.lower() == "preset"), None)
    try:
        return Config(parse_settings(renamed(table) if version else table), preset, version)
    except DrqnError as error:
        raise DrqnError(f"In {path}: {error}") from None


def saved_values(settings: Settings) -> dict[str, Any]:
    """Every setting that has an effect, in the types that TOML and JSON share."""
    values = {name: getattr(settings, name) for name in RULES if settings.uses(name)}
    return {name: v for name, v in values.items() if v not in (None, ()) and name not in NOT_SAVED}


def config_text(settings: Settings, preset: str | None) -> str:
    values = saved_values(settings)
    if "env_kwargs" in values:  # JSON has a null, which TOML lacks
        values["env_kwargs"] = json.dumps(values["env_kwargs"])
    origin = {"format_version": FORMAT_VERSION} | ({"preset": preset} if preset else {})
    return tomli_w.dumps(origin | values)
