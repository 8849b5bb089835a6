"""Holds back Ctrl-C, SIGTERM and a hang-up until the run is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the signals caught so far. The first takes its usual effect when the block ends.

    Tools such as `timeout` and `make` pass one signal on twice, so only a third gives up the save.
    """
    caught: list[int] = []

    def catch(number: int, frame: FrameType | None) -> None:
        caught.append(number)
        if len(caught) > 2:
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
        signal.raise_signal(caught[0])
