"""Named sets of settings. Each is a TOML file here, whose first line describes it."""

import tomllib
from pathlib import Path
from typing import Any

from ..common.errors import DrqnError, suggestion
from ..common.records import Spaces
from ..common.settings import parse_settings

DEFAULT = "pong"
FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

# For an environment other than Atari and no preset. Clipping would change what a user's own
# rewards ask for, so they are rescaled.
OWN_ENVIRONMENT = {"flicker": 0.0, "rewards": "rescaled", "replay_ratio": 4.0}
OWN_IMAGES = {
    "encoder": "nature",
    "hidden_size": 256,
    "epsilon_steps": 100_000,
    "learning_starts": 5_000,
    "total_steps": 2_000_000,
}
OWN_VECTORS = {
    "encoder": "mlp",
    "hidden_size": 128,
    "envs_per_actor": 64,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "epsilon_steps": 50_000,
    "learning_starts": 2_000,
    "target_interval": 25,
    "weight_interval": 20,
    "total_steps": 500_000,
}


def descriptions() -> dict[str, str]:
    return {name: path.read_text("utf-8").splitlines()[0][2:] for name, path in FILES.items()}


def canonical_name(name: object) -> str:
    canonical = str(name).lower().replace("_", "-")
    if canonical not in FILES:
        otherwise = f"; choose from {', '.join(FILES)}, or name an environment with --env."
        raise DrqnError(f"There is no preset {name!r:.80}{suggestion(canonical, FILES, otherwise)}")
    return canonical


def load_preset(name: str) -> dict[str, Any]:
    """Like a config file, a preset may build on another that its `preset` key names."""
    table = tomllib.loads(FILES[name].read_text("utf-8"))
    base = load_preset(table.pop("preset")) if "preset" in table else {}
    return base | parse_settings(table)


def defaults_for(spaces: Spaces, is_atari: bool) -> dict[str, Any]:
    if is_atari:
        return {} if spaces.is_image else {"encoder": "mlp"}
    return OWN_ENVIRONMENT | (OWN_IMAGES if spaces.is_image else OWN_VECTORS)
