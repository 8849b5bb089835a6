"""Short messages for the person who runs drqn. They go to stderr, so stdout can be parsed."""

import sys
from contextlib import suppress


def notice(message: object) -> None:
    with suppress(OSError):  # nobody is listening any more
        print(message, file=sys.stderr, flush=True)
