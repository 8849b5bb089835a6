"""How a setting is declared: its check, its help, and when it has any effect."""

from collections.abc import Callable
from dataclasses import field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from .values import Parser

if TYPE_CHECKING:
    from .settings import Settings


class Condition(NamedTuple):
    """A test of whether a setting has any effect, with its wording for an error."""

    wording: str
    holds: Callable[["Settings"], bool]


class Scope(IntEnum):
    """How much of a run a setting decides. Every kind but the first may change on resuming."""

    FIXED = 0  # which experiment it is
    TUNABLE = 1  # which experiment too, but a run that --run-dir names may take another value
    EFFORT = 2  # how far and how fast the experiment is taken
    INCIDENTAL = 3  # where it runs, and how it is logged and scored


TUNABLE, EFFORT, INCIDENTAL = Scope.TUNABLE, Scope.EFFORT, Scope.INCIDENTAL


class Rule(NamedTuple):
    """How a setting is parsed, explained and scoped."""

    parse: Parser
    help: str
    needs: Condition | None
    scope: Scope
    idle: Any  # the value that it takes while it has no effect


def setting(
    default: Any,
    parse: Parser,
    help: str,
    needs: Condition | None = None,
    scope: Scope = Scope.FIXED,
    idle: Any = ...,
    secret: bool = False,
) -> Any:
    """A field of a group of settings, which is also a flag, a config key and a keyword."""
    metadata = {"rule": Rule(parse, help, needs, scope, default if idle is ... else idle)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, repr=not secret, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def when(name: str, *choices: str) -> Condition:
    """The condition that another setting has one of these values, and an effect itself."""
    return Condition(
        f"with {flag(name)} {' or '.join(choices)}",
        lambda s: getattr(s, name) in choices and s.uses(name),
    )
