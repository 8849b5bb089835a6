"""The deferral of Ctrl-C, SIGTERM and a hang-up until the run is saved."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType


@dataclass(slots=True)
class CaughtSignals:
    """The signals that have been held back, and when the first came."""

    numbers: list[int] = field(default_factory=list)
    first_at: float = math.inf

    def __bool__(self) -> bool:
        return bool(self.numbers)

    def older_than(self, seconds: float) -> bool:
        return time.monotonic() - self.first_at > seconds


@contextmanager
def deferred_signals() -> Iterator[CaughtSignals]:
    """Yields the signals caught so far. The first takes its usual effect when the block ends.

    Tools such as `timeout` and `make` pass one signal on twice, so only a third gives up the save.
    """
    caught = CaughtSignals()

    def catch(number: int, frame: FrameType | None) -> None:
        caught.numbers.append(number)
        caught.first_at = min(caught.first_at, time.monotonic())
        if len(caught.numbers) > 2:
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # which is how nohup leaves it
        numbers.append(signal.SIGHUP)
    on_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.signal(number, catch) for number in numbers if on_main_thread}
    try:
        yield caught
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught.numbers[0])
