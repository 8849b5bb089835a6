"""The learner's device."""

import torch

from ..common.errors import DrqnError
from ..common.networks.precision import has_bf16
from ..common.settings import Settings


def choose_device(settings: Settings) -> torch.device:
    usable = settings.device != "cpu" and torch.cuda.is_available()
    gpus = torch.cuda.device_count() if usable else 0
    name = settings.device if settings.device != "auto" else "cuda" if gpus else "cpu"
    index = int(name.partition(":")[2] or 0)
    if name != "cpu" and index >= gpus:
        raise DrqnError(f"--device {name} is not available: torch sees {gpus} GPUs.")
    device = torch.device("cpu") if name == "cpu" else torch.device("cuda", index)
    if settings.precision == "bf16" and not has_bf16(device):
        raise DrqnError(f"--precision bf16 is not available: this {device.type} device lacks it.")
    return device
