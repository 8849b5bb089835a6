"""Runs a command, and turns its failure into one line and an exit status."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace

from ..common.errors import DrqnError
from ..common.settings import RULES, parse_value
from .parser import parse

INTERRUPTED = 130


def train(arguments: Namespace) -> None:
    started = time.monotonic()
    from ..launch.resolve import resolve

    given = {name: getattr(arguments, name) for name in RULES}
    request = resolve(arguments.preset, arguments.config, given)
    from ..launch.train import run  # after the quick checks, since it imports torch

    run(request, started)


def evaluate(arguments: Namespace) -> None:
    flickers = [parse_value("flicker", value) for value in arguments.flicker or []]
    from ..runs.saved import evaluate

    clear = None  # the score without flicker
    for flicker in flickers or [None]:
        result = evaluate(
            arguments.run, arguments.episodes, arguments.seed, flicker, arguments.epsilon
        )
        if flicker == 0:
            clear = result.return_mean
        if clear and clear > 0 and len(flickers) > 1:
            result = replace(result, score_kept=result.return_mean / clear)
        print(json.dumps(asdict(result)) if arguments.json else f"Policy {result}", flush=True)


def presets(arguments: Namespace) -> None:
    from ..presets import descriptions

    listed = descriptions()
    for name in sorted(listed):
        print(f"{name:{max(map(len, listed))}}  {listed[name]}")


COMMANDS = {"train": train, "eval": evaluate, "presets": presets}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        parsed = parse(sys.argv[1:] if arguments is None else arguments)
        COMMANDS[parsed.command](parsed)
    except DrqnError as error:
        print(f"drqn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
