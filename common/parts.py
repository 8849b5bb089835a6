"""The tables of network parts. They hold import paths, so that `--help` needs no torch."""

from importlib import import_module
from typing import Any

ENCODERS = {
    "resnet18": "resnet:ResNet18",
    "nature": "nature:NatureCnn",
    "mlp": "mlp:Mlp",
}
CORES = {
    "lstm": "cores:Lstm",
    "gru": "cores:Gru",
    "qmdp": "qmdp:Qmdp",
    "none": "cores:Memoryless",
}


def load_part(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(f".networks.{module}", __package__), name)
