"""How a process of drqn's own starts. A caller's gets only the check."""

import ctypes
import gc
import sys

from .errors import DrqnError

TRIM_THRESHOLD, MMAP_MAX = -1, -4  # glibc's numbers for these options


def check_system() -> None:
    if sys.platform.startswith("win"):
        raise DrqnError("drqn needs Linux or macOS, as Redis does; on Windows, run it under WSL 2.")


def collect_garbage_rarely() -> None:
    """At the usual threshold, collections take a fifth of the time of importing torch."""
    gc.set_threshold(50_000)


def keep_freed_memory() -> None:
    """Returning large tensors to the system and faulting them in again slows updates by a third."""
    if sys.platform == "linux":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(MMAP_MAX, 0)
        mallopt(TRIM_THRESHOLD, -1)
