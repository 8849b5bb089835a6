"""The command line's grammar. Values stay text here; the settings' own parsers check them."""

import argparse
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from ..common import values
from ..common.errors import DrqnError, suggestion
from ..common.rules import flag
from ..common.settings import RULES, Settings


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DrqnError(f"{message[0].upper()}{message[1:]}.")


def _add_train(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Settings come from the preset, then --config, then flags. The defaults shown are the pong "
        "preset's. A step is one agent decision in one environment."
    )
    parser.add_argument("preset", nargs="?", help="see `drqn presets` (default: pong)")
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    defaults = Settings()
    for name, rule in RULES.items():
        default, text = getattr(defaults, name), rule.help
        if default not in (None, {}):
            text += f" (default: {str(default).lower() if isinstance(default, bool) else default})"
        if rule.parse is values.switch:
            parser.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
        else:
            parser.add_argument(flag(name), metavar=name.split("_")[-1].upper(), help=text)


def _add_scale(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--actors", nargs="+", required=True, metavar="N", help="counts to time")
    parser.add_argument(
        "--warm-up", default="10s", metavar="TIME", help="of learning, left out (default: 10s)"
    )
    parser.add_argument(
        "--measure", default="30s", metavar="TIME", help="for each count (default: 30s)"
    )
    parser.add_argument("--out", metavar="FOLDER", help="for the results (default: one in runs/)")
    _add_train(parser)


def _add_eval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="a run folder")
    parser.add_argument("--episodes", default=30, metavar="N", help="to play (default: 30)")
    parser.add_argument("--seed", default=0, metavar="S", help="of the episodes (default: 0)")
    parser.add_argument(
        "--flicker", nargs="+", metavar="P", help="probabilities to try (default: the run's)"
    )
    parser.add_argument(
        "--epsilon", metavar="P", help="probability of a random action (default: the run's)"
    )
    parser.add_argument("--json", action="store_true", help="print one object for each flicker")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="drqn", description="Recurrent Q-learning on Ray and Redis.")
    parser.add_argument("--version", action="version", version=version("drqn"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in {
            "train": "Start or resume a run.",
            "eval": "Report the raw score of a run's policy.",
            "scale": "Time a run with different numbers of actors.",
            "presets": "List the presets.",
        }.items()
    }
    _add_train(commands["train"])
    _add_eval(commands["eval"])
    _add_scale(commands["scale"])
    hyphenated = [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), a) for a in arguments]
    parsed, extra = parser.parse_known_args(hyphenated or ["--help"])
    if extra:
        name = extra[0].partition("=")[0]
        known = re.findall(r"--[\w-]+", commands[parsed.command].format_usage())
        hint = suggestion(name, known, f"; see `drqn {parsed.command} --help`.")
        raise DrqnError(f"`drqn {parsed.command}` does not take {name}{hint}")
    return parsed
