"""Runs a command, and turns its failure into one line and an exit status."""

import os
import sys
from collections.abc import Sequence

from ..common.errors import DrqnError
from ..common.settings import REDIS_URL_VARIABLE
from ..common.startup import collect_garbage_rarely
from . import commands
from .parser import parse

INTERRUPTED = 130
FROM_VARIABLE = f"${REDIS_URL_VARIABLE}"


def _hide_redis_url(url: str) -> None:
    """Starts this command again with the URL in its environment, where no process list shows it."""
    os.environ[REDIS_URL_VARIABLE] = url
    os.execv(sys.executable, [word.replace(url, FROM_VARIABLE) for word in sys.orig_argv])


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        collect_garbage_rarely()
    try:
        parsed = parse(sys.argv[1:] if arguments is None else arguments)
        if (url := getattr(parsed, "redis_url", None)) == FROM_VARIABLE:
            parsed.redis_url = os.environ.get(REDIS_URL_VARIABLE, "")
        elif url and "://" in url and arguments is None:
            _hide_redis_url(url)
        getattr(commands, parsed.command.replace("-", "_"))(parsed)
    except DrqnError as error:
        print(f"drqn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
