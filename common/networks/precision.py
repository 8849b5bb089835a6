"""Which floating-point type the heavy layers compute in."""

import torch

from ..config.settings import Settings
from ..registry import ENCODERS
from ..types import Spaces


def has_bf16(device: torch.device) -> bool:
    """Whether the device has bf16 in hardware. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def choose_dtype(settings: Settings, spaces: Spaces, device: torch.device) -> torch.dtype:
    suits = spaces.is_image and settings.encoder in ENCODERS  # the user's own may not bear it
    wanted = settings.precision == "bf16" or (settings.precision == "auto" and suits)
    return torch.bfloat16 if wanted and has_bf16(device) else torch.float32


def set_up_gpu(settings: Settings, spaces: Spaces, device: torch.device, repeatable: bool) -> None:
    """Selects a GPU and its kernels. Only cuDNN takes TF32, where the encoder takes bf16."""
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = not repeatable
    torch.backends.cudnn.allow_tf32 = choose_dtype(settings, spaces, device) == torch.bfloat16
    torch.backends.cuda.matmul.allow_tf32 = False


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    # A cache of cast weights would go stale inside a CUDA graph.
    enabled = dtype != torch.float32
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def active_dtype(device: torch.device) -> torch.dtype:
    """The type that `computing_in` has put in force."""
    return torch.bfloat16 if torch.is_autocast_enabled(device.type) else torch.float32
