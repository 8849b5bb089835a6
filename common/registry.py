"""The tables of network parts. They hold import paths, so that `--help` needs no torch."""

from importlib import import_module
from typing import Any

from .errors import DrqnError

ENCODERS = {
    "resnet18": "encoders.resnet:ResNet18",
    "nature": "encoders.nature:NatureCnn",
    "conv": "encoders.conv:Conv",
    "mlp": "encoders.mlp:Mlp",
}
CORES = {
    "lstm": "cores.recurrent:Lstm",
    "gru": "cores.recurrent:Gru",
    "qmdp": "cores.qmdp:Qmdp",
    "none": "cores.recurrent:Memoryless",
}


def load_part(table: dict[str, str], name: str, adapter: str) -> Any:
    """A name that the table lacks is the user's own import path, which `adapter` takes in."""
    module, kind = table.get(name, f"custom:{adapter}").split(":")
    return getattr(import_module(f".networks.{module}", __package__), kind)


def load_custom(path: str) -> Any:
    module, name = path.split(":")
    if not callable(found := getattr(import_module(module), name, None)):
        raise DrqnError(f"The module {module} has no class or function {name}.")
    return found
