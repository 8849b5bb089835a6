"""Timers for the stages of training. They run only while `drqn bench` holds a stopwatch."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopwatch:
    """The seconds and the bytes through Redis of each stage, on one thread, while it is entered."""

    running: "Stopwatch | None" = None

    def __init__(self, synchronize: Callable[[], object]) -> None:
        self.seconds, self.carried = defaultdict[str, float](float), defaultdict[str, int](int)
        self.synchronize, self.inner = synchronize, [0.0]

    def __enter__(self) -> None:
        Stopwatch.running = self

    def __exit__(self, *_: object) -> None:
        Stopwatch.running = None


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Charges a block's or a function's time to a stage, less that of the timers inside it."""
    if (watch := Stopwatch.running) is None:
        yield
        return
    watch.inner.append(0.0)
    began = time.perf_counter()
    yield
    watch.synchronize()
    spent = time.perf_counter() - began
    watch.seconds[stage] += spent - watch.inner.pop()
    watch.inner[-1] += spent


def count_bytes(stage: str, size: int) -> None:
    if Stopwatch.running:
        Stopwatch.running.carried[stage] += size
