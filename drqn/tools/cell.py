"""The process of one cell of a sweep. It reads its order as JSON, and stops when the sweep ends."""

import json
import os
import signal
import sys
import threading
import time

from ..common.errors import DrqnError, exit_status
from ..common.startup import collect_garbage_rarely, keep_freed_memory
from ..training.resolve import resolve
from ..training.train import run

SAVING_SECONDS = 40


def _stop_with_the_sweep() -> None:
    """Stops this process when standard input closes, as it does however the sweep ends."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SAVING_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    started, order = time.monotonic(), json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_the_sweep, daemon=True).start()
    collect_garbage_rarely()
    keep_freed_memory()
    resolved = resolve(order["preset"], order["config"], order["flags"])
    if order["code"] != resolved.factory.code.hashes:
        raise DrqnError("The code has changed since the sweep began.")
    run(resolved, started, order["share"])


if __name__ == "__main__":
    sys.exit(exit_status(main))
