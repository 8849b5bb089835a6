"""For processes that are drqn's own, and never a caller's."""

import ctypes
import gc
import sys

TRIM_THRESHOLD, MMAP_MAX = -1, -4  # glibc's numbers for these options


def collect_garbage_rarely() -> None:
    """At the usual threshold, collections take a fifth of the time of importing torch."""
    gc.set_threshold(50_000)


def keep_freed_memory() -> None:
    """Returning large tensors to the system and faulting them in again slows updates by a third."""
    if sys.platform == "linux":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(MMAP_MAX, 0)
        mallopt(TRIM_THRESHOLD, -1)
