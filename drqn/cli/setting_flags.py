"""The settings as flags, in the sections of `--help`, and the defaults that it shows."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from tempfile import TemporaryDirectory

from .. import presets
from ..common.config import values
from ..common.config.rules import flag
from ..common.config.settings import RULES, Settings

COMMON = ("env", "core", "flicker", "seed", "max_time", "total_steps", "run_dir", "num_actors")
TASK = ("config", "env", "env_kwargs", "env_dir", "mask_layout")  # which decide the defaults


def named_defaults(words: Sequence[str]) -> Settings:
    """The settings that a new run would get from the preset, --env or --config in these words."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in TASK:
        parser.add_argument(flag(name), nargs="?")
    task, others = parser.parse_known_args(words)
    preset = next((word for word in others if word in presets.FILES), None)
    if not (task.env or task.config):
        return Settings(**presets.load_preset(preset or presets.DEFAULT))
    from ..training.resolve import resolve  # it plays the environment for a moment

    with TemporaryDirectory() as empty:
        return resolve(preset, vars(task).pop("config"), vars(task) | {"run_dir": empty}).settings


def add_settings(parser: argparse.ArgumentParser, shown: Settings | None, several: bool) -> None:
    """Adds the common settings, and then a section for each group."""
    sections: dict[str, tuple[str, ...]] = {"The common settings.": COMMON}
    for group in reversed(Settings.__bases__):
        sections[str(group.__doc__)] = tuple(f.name for f in fields(group) if f.name not in COMMON)
    for title, names in sections.items():
        section = parser.add_argument_group(title.removesuffix("."))
        for name in names:
            add_setting(section, name, shown, several)


def add_setting(
    parser: "argparse._ActionsContainer", name: str, shown: Settings | None, several: bool = False
) -> None:
    """Adds one flag. With `several`, it takes the list of values that a sweep tries."""
    rule, metavar = RULES[name], name.split("_")[-1].upper()
    text = rule.help + (_default(name, shown) if shown else "")
    if rule.parse is not values.switch:
        count = "+" if (several and name != "redis_url") or rule.parse is values.calls else None
        parser.add_argument(flag(name), nargs=count, metavar=metavar, help=text)
    elif several:
        parser.add_argument(flag(name), nargs="*", metavar="true|false", help=text)
        parser.add_argument(flag(f"no_{name}"), dest=name, action="store_const", const=["false"])
    else:
        parser.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)


def _default(name: str, shown: Settings) -> str:
    if (needs := RULES[name].needs) and not needs.holds(shown):
        return f" (applies only {needs.wording})"
    if name in ("run_dir", "redis_url") or (value := getattr(shown, name)) in (None, {}, ()):
        return ""
    written = str(value).lower() if isinstance(value, bool) else values.written(value)
    return f" (default: {written.replace('%', '%%')})"
