"""The checkpoint file: safetensors, with a JSON header of what the tensors belong to."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import DecodeError, Struct, json
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, ones_like, uint8, zeros_like

from ..common.errors import DrqnError, describe
from ..common.networks.units import takes_units
from ..common.types import Count, Progress, Spaces

FORMAT_VERSION = 5
RENAMED_IN_4 = {  # how a tensor's name began, after `online/` or the like, and how it begins now
    "encoder.fixed.": "encoder.frozen.",
    "encoder.learned.": "encoder.trainable.",
    "core.own.": "core.module.",
    "head.": "hidden.",
    "output.": "head.output.",
    "baseline.": "head.baseline.",
    "reward_units.wage": "reward_units.offset",
}


class DamagedCheckpointError(DrqnError):
    """An error that names a checkpoint which cannot be read."""


class Header(Struct, frozen=True):
    """What a checkpoint's tensors belong to."""

    settings: dict[str, Any]
    spaces: Spaces
    progress: Progress
    score: float | None = None  # the exploring actors' mean, once they have played enough episodes
    policy: Count = (
        0  # the place among the settings' policies of the one that plays; since format 5
    )

    def check_spaces(self, spaces: Spaces) -> None:
        if spaces != self.spaces:
            raise DrqnError("The environment's spaces have changed since this run was trained.")


class Checkpoint(NamedTuple):
    """The learner's state at one moment of a run."""

    header: Header
    tensors: dict[str, Tensor]  # online/…, target/…, average/… and optimizer/…


def part(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}


def _checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(header.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(uint8).numpy().data, crc)
    return f"{crc:08x}"


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    header = json.encode(checkpoint.header).decode()
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "header": header,
        "crc32": _checksum(header, checkpoint.tensors),
    }
    return save(checkpoint.tensors, metadata)


def _migrate(checkpoint: Checkpoint, version: int) -> None:
    tensors, header = checkpoint.tensors, checkpoint.header
    if version < 2:  # it also held the background's map, which follows from the rest
        tensors.pop("online/encoder.fixed.background_map", None)
    standardized = version < 3 and header.settings.get("standardize")  # in the given units
    if standardized and takes_units(header.spaces, header.settings.get("atari_view")):
        scale = tensors["online/encoder.fixed.1.scale"]
        tensors["online/encoder.units.centre"] = zeros_like(scale)
        tensors["online/encoder.units.gain"] = ones_like(scale)
    for old, new in RENAMED_IN_4.items() if version < 4 else ():
        for key in [key for key in tensors if key.partition("/")[2].startswith(old)]:
            tensors[key.replace(f"/{old}", f"/{new}", 1)] = tensors.pop(key)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := int(metadata["format_version"])) > FORMAT_VERSION:
                raise DrqnError(f"{path} has format {version}, which needs a newer drqn.")
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        if metadata["crc32"] != _checksum(metadata["header"], tensors):
            raise ValueError("wrong checksum")
        checkpoint = Checkpoint(json.decode(metadata["header"], type=Header), tensors)
        _migrate(checkpoint, version)
        return checkpoint
    except (DecodeError, KeyError, SafetensorError, TypeError, ValueError, RecursionError) as error:
        raise DamagedCheckpointError(f"{path} is damaged ({describe(error)}).") from error
