"""Named sets of settings. Each is a TOML file here, whose first line describes it."""

import tomllib
from pathlib import Path
from typing import Any

from ..common.config.settings import parse_settings
from ..common.errors import DrqnError, suggestion

DEFAULT = "pong"
FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def descriptions() -> dict[str, str]:
    return {name: path.read_text("utf-8").splitlines()[0][2:] for name, path in FILES.items()}


def canonical_name(name: object) -> str:
    canonical = str(name).lower().replace("_", "-")
    if canonical not in FILES:
        otherwise = f"; choose from {', '.join(FILES)}, or name an environment with --env."
        raise DrqnError(f"There is no preset {name!r:.80}{suggestion(canonical, FILES, otherwise)}")
    return canonical


def load_preset(name: str) -> dict[str, Any]:
    """A preset's settings, on top of those of any other that its `preset` key names."""
    table = tomllib.loads(FILES[name].read_text("utf-8"))
    base = load_preset(table.pop("preset")) if "preset" in table else {}
    return base | parse_settings(table)
