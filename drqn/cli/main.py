"""Runs a command, and turns its failure into one line and an exit status."""

import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from ..common.errors import DrqnError
from ..common.notices import notice
from ..common.settings import REDIS_URL_VARIABLE, RULES, parse_value
from .parser import parse

INTERRUPTED = 130
FROM_VARIABLE = f"${REDIS_URL_VARIABLE}"


def _settings(arguments: Namespace) -> dict[str, object]:
    return {name: getattr(arguments, name) for name in RULES}


def train(arguments: Namespace) -> None:
    started = time.monotonic()
    from ..launch.resolve import resolve

    request = resolve(arguments.preset, arguments.config, _settings(arguments))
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


def scale(arguments: Namespace) -> None:
    from ..launch.scale import scale

    out = Path(arguments.out or time.strftime("runs/scale-%Y%m%d-%H%M%S")).expanduser()
    settings = arguments.preset, arguments.config, _settings(arguments)
    print(scale(*settings, arguments.actors, arguments.warm_up, arguments.measure, out))
    notice(f"Wrote scale.md, scale.csv and scale.png in {out}.")


def presets(arguments: Namespace) -> None:
    from ..presets import descriptions

    listed = descriptions()
    for name in sorted(listed):
        print(f"{name:{max(map(len, listed))}}  {listed[name]}")


COMMANDS = {"train": train, "eval": evaluate, "scale": scale, "presets": presets}


def _hide_redis_url(url: str) -> None:
    """Starts this command again with the URL in its environment, where no process list shows it."""
    os.environ[REDIS_URL_VARIABLE] = url
    os.execv(sys.executable, [word.replace(url, FROM_VARIABLE) for word in sys.orig_argv])


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        parsed = parse(sys.argv[1:] if arguments is None else arguments)
        if (url := getattr(parsed, "redis_url", None)) == FROM_VARIABLE:
            parsed.redis_url = os.environ.get(REDIS_URL_VARIABLE, "")
        elif url and "://" in url and arguments is None:
            _hide_redis_url(url)
        COMMANDS[parsed.command](parsed)
    except DrqnError as error:
        print(f"drqn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
