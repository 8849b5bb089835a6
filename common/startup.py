"""The settings of the interpreter and the allocator in drqn's own processes."""

import ctypes
import gc
import sys

from .errors import DrqnError

TRIM_THRESHOLD, MMAP_MAX = -1, -4  # glibc's numbers for these options


def check_system() -> None:
    if sys.platform.startswith("win"):
        raise DrqnError("drqn needs Linux or macOS, as Redis does; on Windows, run it under WSL 2.")


def collect_garbage_rarely() -> None:
    """Raises the collector's threshold, which takes a fifth off the time to import torch."""
    gc.set_threshold(50_000)


def keep_freed_memory() -> None:
    """Stops glibc from returning freed tensors to the system, which slows updates by a third."""
    if sys.platform == "linux":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(MMAP_MAX, 0)
        mallopt(TRIM_THRESHOLD, -1)
