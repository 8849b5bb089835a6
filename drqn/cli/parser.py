"""The command line's grammar. Values stay text here; the settings' own parsers check them."""

import argparse
import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NoReturn

from ..common.config import values
from ..common.config.rules import flag
from ..common.config.settings import RULES, Settings
from ..common.errors import DrqnError, suggestion
from ..presets import DEFAULT, load_preset
from ..presets.defaults import RESNET

SHOWN = Settings(**RESNET | load_preset(DEFAULT))


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DrqnError(f"{message[0].upper()}{message[1:]}.")


def _add_setting(parser: argparse.ArgumentParser, name: str, several: bool) -> None:
    rule, default = RULES[name], getattr(SHOWN, name)
    text, metavar = rule.help, name.split("_")[-1].upper()
    if default not in (None, {}, ()):
        text += f" (default: {str(default).lower() if isinstance(default, bool) else default})"
    if rule.parse is not values.switch:
        count = "+" if (several and name != "redis_url") or rule.parse is values.calls else None
        parser.add_argument(flag(name), nargs=count, metavar=metavar, help=text)
    elif several:
        parser.add_argument(flag(name), nargs="*", metavar="true|false", help=text)
        parser.add_argument(flag(f"no_{name}"), dest=name, action="store_const", const=["false"])
    else:
        parser.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)


def _add_train(parser: argparse.ArgumentParser, several: bool = False) -> None:
    parser.epilog = (
        "Settings come from the preset, then --config, then flags. The defaults shown are the pong "
        "preset's. A step is one agent decision in one environment."
    )
    parser.add_argument("preset", nargs="?", help="see `drqn presets` (default: pong)")
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    for name in RULES:
        _add_setting(parser, name, several)


def _add_check_env(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ID", help=RULES["env"].help)
    for name in ("env_kwargs", "wrappers", "env_dir", "mask_layout", "encoder", "core", "shaping"):
        _add_setting(parser, name, several=False)


def _add_sweep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seeds", nargs="+", metavar="N", help="how many seeds, from 0; or two or more seeds"
    )
    parser.add_argument("--out", metavar="FOLDER", help="for the runs (default: one in runs/)")
    parser.add_argument("--jobs", metavar="N", help="cells at once (default: as the CPUs allow)")
    parser.add_argument("--dry-run", action="store_true", help="print each cell's command instead")
    _add_train(parser, several=True)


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


def _add_bench(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--measure", default="10s", metavar="TIME",
        help="for the stages, and again for the whole (default: 10s)",
    )  # fmt: skip
    parser.add_argument("--json", action="store_true", help="print one object instead of a table")
    _add_train(parser)


def _add_checkpoint(parser: argparse.ArgumentParser, default: str | None = "latest") -> None:
    parser.add_argument(
        "--checkpoint", default=default, metavar="WHICH", help="latest (the default) or best"
    )


def _add_env_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env-dir", metavar="FOLDER", help="take your own modules from here, even if they differ"
    )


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
    parser.add_argument(
        "--max-steps", metavar="N", help="after which an episode is cut (default: the run's)"
    )
    parser.add_argument("--json", action="store_true", help="print one object for each flicker")
    _add_env_dir(parser)
    _add_checkpoint(parser)
    parser.add_argument(
        "--wipe-memory",
        action="store_true",
        help="forget at every step, to see what memory is worth",
    )
    parser.add_argument("--video", metavar="FILE", help="film an episode, as .mp4 or .gif")
    parser.add_argument("--video-steps", metavar="N", help="most steps to film (default: 2000)")


def _add_plot(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="runs, or folders that hold some")
    parser.add_argument("--x", metavar="AXIS", help="steps (the default), time or updates")
    parser.add_argument(
        "--y", metavar="METRIC", help="of metrics.jsonl (default: the actors' score)"
    )
    parser.add_argument(
        "--flicker", nargs="+", metavar="P", help="plot the policy's score at these rates instead"
    )
    parser.add_argument("--episodes", metavar="N", help="for each of those scores (default: 30)")
    _add_checkpoint(parser, default=None)
    _add_env_dir(parser)
    parser.add_argument(
        "--out", default="plot", metavar="FILE",
        help="a .png, .svg or .csv file; with no suffix, all three (default: plot)",
    )  # fmt: skip


def _add_export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="a run folder")
    parser.add_argument("--out", metavar="FILE", help="(default: policy.onnx in the run folder)")
    _add_env_dir(parser)
    _add_checkpoint(parser)


COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "train": ("Start or resume a run.", _add_train),
    "eval": ("Report the raw score of a run's policy, or film it.", _add_eval),
    "presets": ("List the presets.", lambda parser: None),
    "check-env": ("Describe an environment, and say what is wrong with it.", _add_check_env),
    "sweep": ("Train every combination of the values given to each setting.", _add_sweep),
    "plot": ("Draw runs' curves, grouped by what differs between them.", _add_plot),
    "scale": ("Time a run with different numbers of actors.", _add_scale),
    "bench": ("Time each stage beside its ceiling, and name the bottleneck.", _add_bench),
    "export": ("Write a run's policy as an ONNX model.", _add_export),
}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="drqn", description="Recurrent Q-learning on Ray and Redis.")
    parser.add_argument("--version", action="version", version=version("drqn"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, (text, add_arguments) in COMMANDS.items():
        add_arguments(subparsers.add_parser(name, help=text, description=text, allow_abbrev=False))
    hyphenated = [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), a) for a in arguments]
    parsed, extra = parser.parse_known_args(hyphenated or ["--help"])
    if extra:
        name = extra[0].partition("=")[0]
        known = re.findall(r"--[\w-]+", subparsers.choices[parsed.command].format_usage())
        hint = suggestion(name, known, f"; see `drqn {parsed.command} --help`.")
        raise DrqnError(f"`drqn {parsed.command}` does not take {name}{hint}")
    return parsed
