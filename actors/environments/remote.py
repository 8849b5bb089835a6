"""An object in a process of its own, for simulators that allow one copy in a process."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle

from ...common.custom_code import Code
from ...common.errors import DrqnError, describe

CLOSE_SECONDS = 3


class Remote:
    """A handle on such an object. Each `ask` has one `answer`, so that several can work at once."""

    def __init__(self, code: Code, make: Callable[[], object]) -> None:
        self._link, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve({theirs.fileno()})"],
                stdin=subprocess.PIPE,  # which closes however this process ends
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=0,  # out of reach of Ctrl-C, so that a run can still save
            )
        self._link.send((code, cloudpickle.dumps(make)))

    def ask(self, method: str, *arguments: object) -> None:
        self._link.send((method, arguments))

    def answer(self) -> Any:
        try:
            failed, value = self._link.recv()
        except (EOFError, ConnectionError):
            raise ChildProcessError("the process of an environment has died") from None
        if failed:
            raise value
        return value

    def close(self) -> None:
        with suppress(OSError):
            self.ask("close")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._link.close()


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def serve(descriptor: int) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    link, target, method = Connection(descriptor), None, ""
    with suppress(EOFError, ConnectionError):
        code, make = link.recv()
        while method != "close":
            method, arguments = link.recv()
            try:
                if target is None:
                    code.activate()
                    target = cloudpickle.loads(make)()
                result = False, getattr(target, method)(*arguments)
            except Exception as error:  # which may not bear pickling
                ours = isinstance(error, DrqnError) and DrqnError(str(error))
                result = True, ours or ChildProcessError(describe(error))
            link.send(result)
