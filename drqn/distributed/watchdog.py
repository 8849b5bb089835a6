"""A watchdog for environments in the driver's own process, so that a hung one can't stop a save."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import walk_stack

from ..common.errors import DrqnError
from ..common.log import log

TICK_SECONDS = 0.25
UNWINDING_SECONDS = 3  # for the main thread to leave the call; native code may never do so


class _Hung(BaseException):
    """The watchdog's interruption. It is no Exception, which an environment might catch."""


def _is_debugged(thread: int) -> bool:
    return any(frame.f_trace for frame, _ in walk_stack(sys._current_frames()[thread]))


@contextmanager
def watching(
    progress: Callable[[], object], limit: Callable[[], float], rescue: Callable[[], object]
) -> Iterator[None]:
    """Raises DrqnError in the block once `progress` has stood still for `limit` seconds.

    If the block cannot be made to raise, `rescue` runs on another thread, and the process ends.
    """
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    left, main = threading.Event(), threading.get_ident()
    message = "The environment has hung: it has not finished a step for {:g} seconds."

    def watch() -> None:
        seen, silence = progress(), 0.0
        # In ticks, not by the clock, so that a suspended run is not taken for a hung one.
        while silence < limit() or _is_debugged(main):
            if left.wait(TICK_SECONDS):
                return
            seen, silence = (now := progress()), (silence + TICK_SECONDS) * (now == seen)
        signal.pthread_kill(main, signal.SIGUSR2)
        if not left.wait(UNWINDING_SECONDS):
            try:
                rescue()
            finally:
                log(f"drqn: {message.format(limit())}")
                os._exit(1)

    def interrupt(*_: object) -> None:
        if not left.is_set():
            raise _Hung

    handler, dog = signal.signal(signal.SIGUSR2, interrupt), threading.Thread(target=watch)
    dog.start()
    try:
        yield
    except _Hung as error:
        raise DrqnError(message.format(limit())) from error
    finally:
        left.set()
        dog.join()
        time.sleep(0)  # for a signal that is already on its way
        signal.signal(signal.SIGUSR2, handler)
