"""Short messages for the person who runs drqn. They go to stderr, so stdout can be parsed."""

import sys


def notice(message: object) -> None:
    print(message, file=sys.stderr, flush=True)
