"""Short messages for the person who runs drqn. They go to stderr, so stdout can be parsed."""

import sys
from contextlib import suppress
from functools import cache


def log(message: object) -> None:
    with suppress(OSError):  # nobody is listening any more
        print(message, file=sys.stderr, flush=True)


@cache
def log_once(message: str) -> None:
    log(message)


def format_score(value: float) -> str:
    """A score for people: two decimals, or three significant figures if that shows more."""
    return f"{value:.2f}" if abs(value) >= 0.1 or not value else f"{value:.3g}"
