"""Recurrent Q-learning for partially observable tasks, on Ray and Redis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .common.errors import DrqnError
from .common.startup import check_system

if TYPE_CHECKING:
    from .runs.export import export
    from .runs.saved import evaluate, load_policy
    from .training.train import train

__all__ = ["DrqnError", "evaluate", "export", "load_policy", "train"]

# Imported on first use, because torch takes seconds and `--help` does not need it.
_HOMES = {
    "train": ".training.train",
    "evaluate": ".runs.saved",
    "export": ".runs.export",
    "load_policy": ".runs.saved",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_system()
    return getattr(import_module(_HOMES[name], __name__), name)
