"""The command line's grammar. Values stay text here; the settings' own parsers check them."""

import argparse
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from ..common.config.settings import RULES
from ..common.errors import DrqnError, suggestion
from .setting_flags import add_setting, add_settings, named_defaults

COMMANDS = {
    "train": "Start or resume a run.",
    "eval": "Report the raw score of a run's policy, or record a video of it.",
    "presets": "List the presets.",
    "check-env": "Describe an environment, and say what is wrong with it.",
    "sweep": "Train every combination of the values given to each setting.",
    "plot": "Draw runs' curves, grouped by what differs between them.",
    "scale": "Time a run with different numbers of actors.",
    "bench": "Time each stage beside its ceiling, and name the bottleneck.",
    "export": "Write a run's policy as an ONNX model.",
}
# The commands that take it, its name, its value (none for a switch, "…" for several) and its help.
OPTIONS = [
    ("train sweep scale bench", "--config", "FILE", "a TOML file of settings"),
    ("sweep", "--seeds", "N…", "how many seeds, from 0; or two or more seeds"),
    ("sweep", "--out", "FOLDER", "for the runs (default: one in runs/)"),
    ("sweep", "--jobs", "N", "cells at once (default: as the CPUs allow)"),
    ("sweep", "--dry-run", "", "print each cell's command instead"),
    ("scale", "--actors", "N…", "counts to time"),
    ("scale", "--warm-up", "TIME", "of learning, left out (default: 10s)"),
    ("scale", "--measure", "TIME", "for each count (default: 30s)"),
    ("scale", "--out", "FOLDER", "for the results (default: one in runs/)"),
    ("bench", "--measure", "TIME", "for the stages, and again for the whole (default: 10s)"),
    ("bench", "--json", "", "print one object instead of a table"),
    ("eval", "--episodes", "N", "to play (default: 30)"),
    ("eval", "--seed", "S", "of the episodes (default: 0)"),
    ("eval", "--flicker", "P…", "probabilities to try (default: the run's)"),
    ("eval", "--epsilon", "P", "probability of a random action (default: the run's)"),
    ("eval", "--max-steps", "N", "after which an episode is cut (default: the run's)"),
    ("eval", "--json", "", "print one object for each flicker"),
    ("eval", "--wipe-memory", "", "forget at every step, to see what memory is worth"),
    ("eval", "--video", "FILE", "record an episode, as .mp4 or .gif"),
    ("eval", "--video-steps", "N", "most steps to record (default: 2000)"),
    ("plot", "--x", "AXIS", "steps (the default), time or updates"),
    ("plot", "--y", "METRIC", "of metrics.jsonl (default: the actors' score)"),
    ("plot", "--flicker", "P…", "plot the policy's score at these rates instead"),
    ("plot", "--episodes", "N", "for each of those scores (default: 30)"),
    ("plot", "--out", "FILE", "a .png, .svg or .csv file; without a suffix, each (default: plot)"),
    ("export", "--out", "FILE", "(default: policy.onnx in the run folder)"),
    ("eval plot export", "--checkpoint", "WHICH", "latest (the default) or best"),
    ("eval plot export", "--env-dir", "FOLDER", "take your modules from here, even if they differ"),
]
DEFAULTS: dict[str, dict[str, object]] = {
    "scale": {"warm_up": "10s", "measure": "30s"},
    "bench": {"measure": "10s"},
    "eval": {"episodes": 30, "seed": 0, "checkpoint": "latest"},
    "plot": {"out": "plot"},
    "export": {"checkpoint": "latest"},
}
REQUIRED = ("--actors",)
CHECKED = ("env_kwargs", "wrappers", "env_dir", "mask_layout", "encoder", "core", "shaping")


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one sentence."""

    def error(self, message: str) -> NoReturn:
        raise DrqnError(f"{message[0].upper()}{message[1:]}.")


def _add_arguments(parser: argparse.ArgumentParser, command: str, words: Sequence[str]) -> None:
    for _, name, value, text in (option for option in OPTIONS if command in option[0].split()):
        if not value:
            parser.add_argument(name, action="store_true", help=text)
        else:
            shown, count = value.rstrip("…"), "+" if value.endswith("…") else None
            parser.add_argument(
                name, nargs=count, metavar=shown, help=text, required=name in REQUIRED
            )
    parser.set_defaults(**DEFAULTS.get(command, {}))
    if command in ("eval", "export"):
        parser.add_argument("run", help="a run folder")
    elif command == "plot":
        parser.add_argument("runs", nargs="+", metavar="RUN", help="runs, or folders of runs")
    elif command == "check-env":
        parser.add_argument("env", metavar="ID", help=RULES["env"].help)
        for name in CHECKED:
            add_setting(parser, name, None)
    elif command != "presets":
        parser.usage = f"drqn {command} [PRESET] [--SETTING VALUE …]"
        parser.epilog = (
            "Settings come from the preset, then --config, then flags. The defaults shown are "
            "those of the preset or --env that you name. A step is one action in one environment."
        )
        parser.add_argument("preset", nargs="?", help="see `drqn presets` (default: pong)")
        helps = words[0] == command and {"-h", "--help"} & set(words)
        add_settings(parser, named_defaults(words[1:]) if helps else None, command == "sweep")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    words = [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), a) for a in arguments or ["-h"]]
    parser = Parser(prog="drqn", description="Recurrent Q-learning on Ray and Redis.")
    parser.add_argument("--version", action="version", version=version("drqn"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, text in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        _add_arguments(subparser, name, words)
    parsed, extra = parser.parse_known_args(words)
    if extra:
        name = extra[0].partition("=")[0]
        (command := subparsers.choices[parsed.command]).usage = None  # which then lists every flag
        known = re.findall(r"--[\w-]+", command.format_usage())
        hint = suggestion(name, known, f"; see `drqn {parsed.command} --help`.")
        raise DrqnError(f"`drqn {parsed.command}` does not take {name}{hint}")
    return parsed
