"""The entry point, which runs a command and turns its failure into one line and a status."""

import os
import sys
from collections.abc import Sequence

from ..common.config.settings import REDIS_URL_VARIABLE
from ..common.errors import exit_status
from ..common.startup import check_system, collect_garbage_rarely
from . import commands
from .parser import parse

FROM_VARIABLE = f"${REDIS_URL_VARIABLE}"


def _hide_redis_url(url: str) -> None:
    """Starts this command again with the URL in its environment, where no process list shows it."""
    os.environ[REDIS_URL_VARIABLE] = url
    os.execv(sys.executable, [word.replace(url, FROM_VARIABLE) for word in sys.orig_argv])


def _run(arguments: Sequence[str] | None) -> None:
    parsed = parse(sys.argv[1:] if arguments is None else arguments)
    check_system()
    if (url := getattr(parsed, "redis_url", None)) == FROM_VARIABLE:
        parsed.redis_url = os.environ.get(REDIS_URL_VARIABLE, "")
    elif url and "://" in url and arguments is None:
        _hide_redis_url(url)
    getattr(commands, parsed.command.replace("-", "_"))(parsed)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        collect_garbage_rarely()
    return exit_status(lambda: _run(arguments))
