"""For processes that are drqn's own, and never a caller's."""

import gc


def collect_garbage_rarely() -> None:
    """At the usual threshold, collections take a fifth of the time of importing torch."""
    gc.set_threshold(50_000)
