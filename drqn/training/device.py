"""The learner's device: which GPUs can be used, why the others cannot, and which to take."""

import os
import re
import subprocess
import warnings
from typing import NamedTuple

import torch

from ..common.config.settings import Settings
from ..common.errors import DrqnError
from ..common.log import log_once
from ..common.networks.precision import has_bf16

QUERY = "--query-gpu=uuid,memory.free,driver_version,name"
SM = re.compile(r"sm_(\d+)")


class Card(NamedTuple):
    """A GPU as the driver lists it, whether or not torch can use it."""

    uuid: str
    free_megabytes: int
    driver: str
    name: str


def choose_device(settings: Settings) -> torch.device:
    """The learner's device. `auto` and `cuda` take the GPU with the most free memory."""
    kind, _, number = settings.device.partition(":")
    device, gpus = torch.device("cpu"), [] if kind == "cpu" else usable_gpus()
    if gpus:
        if number and int(number) not in gpus:
            raise DrqnError(
                f"--device {settings.device} is not available: torch sees {len(gpus)} GPUs."
            )
        device = torch.device("cuda", int(number) if number else gpus[0])
    elif kind == "cuda":
        cause = why_no_gpu() or "torch sees 0 GPUs."
        raise DrqnError(f"--device {settings.device} is not available: {cause}")
    elif kind == "auto" and (reason := why_no_gpu()):
        log_once(f"Learning on the CPU, because {reason}")
    if settings.precision == "bf16" and not has_bf16(device):
        raise DrqnError(f"--precision bf16 is not available: this {device.type} device lacks it.")
    return device


def usable_gpus() -> list[int]:
    """The GPUs' numbers, the most free memory first. cuDNN refuses all if one is too old."""
    gpus = _visible()
    if any(map(_is_too_old, gpus)):
        return []
    if len(gpus) > 1:  # asking CUDA instead would leave a context on every card
        free = {card.uuid.removeprefix("GPU-"): card.free_megabytes for card in _listed_cards()}
        gpus.sort(key=lambda gpu: -free.get(str(torch.cuda.get_device_properties(gpu).uuid), 0))
    return gpus


def why_no_gpu() -> str | None:
    """The cause and its mend, as the end of a sentence. None if there is no card to pass over."""
    if gpus := _visible():
        old, good = next(filter(_is_too_old, gpus)), [g for g in gpus if not _is_too_old(g)]
        mend = "install a torch that is built for it, as one for CUDA 12.6 may be"
        if good:
            uuid = torch.cuda.get_device_properties(good[0]).uuid
            mend = f"hide it with CUDA_VISIBLE_DEVICES=GPU-{uuid}"
        return f"the {torch.cuda.get_device_name(old)} is too old for this torch; {mend}."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (cards := _listed_cards()):
        return None
    if torch.version.cuda is None:
        return f"this torch has no CUDA to use the {cards[0].name} with; install a CUDA build."
    return (
        f"torch's CUDA {torch.version.cuda} does not start on the {cards[0].name} with driver "
        f"{cards[0].driver}; update the driver, or install a torch for an older CUDA."
    )


def _visible() -> list[int]:
    with warnings.catch_warnings(action="ignore"):  # torch's own words for what `why_no_gpu` says
        gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_available() else []
        if gpus:
            torch.cuda.init()
    return gpus


def _is_too_old(gpu: int) -> bool:
    built = [int(found[1]) for a in torch.cuda.get_arch_list() if (found := SM.match(a))]
    major, minor = torch.cuda.get_device_capability(gpu)
    return 10 * major + minor < min(built, default=0)


def _listed_cards() -> list[Card]:
    command = ["nvidia-smi", QUERY, "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    rows = (line.split(", ", 3) for line in listing.stdout.splitlines())
    return [Card(uuid, int(free) if free.isdigit() else 0, *rest) for uuid, free, *rest in rows]
