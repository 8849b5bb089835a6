"""How a setting is declared: its check, its help, and when it has any effect."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from .values import Parser

if TYPE_CHECKING:
    from .settings import Settings


@dataclass(frozen=True, slots=True)
class Condition:
    """When a setting has any effect."""

    wording: str
    holds: Callable[["Settings"], bool]


class Scope(IntEnum):
    """How much of a run a setting decides. Every kind but the first may change on resuming."""

    FIXED = 0  # which experiment it is
    TUNABLE = 1  # the same, though a run that is named by its folder may go on with another value
    EFFORT = 2  # how far and how fast the experiment is taken
    INCIDENTAL = 3  # where it runs, and how it is logged and scored


@dataclass(frozen=True, slots=True)
class Rule:
    parse: Parser
    help: str
    needs: Condition | None
    scope: Scope


def setting(
    default: Any,
    parse: Parser,
    help: str,
    needs: Condition | None = None,
    scope: Scope = Scope.FIXED,
    secret: bool = False,
) -> Any:
    metadata = {"rule": Rule(parse, help, needs, scope)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, repr=not secret, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def when(name: str, *choices: str) -> Condition:
    """Another setting has one of these values, and has an effect itself."""
    return Condition(
        f"with {flag(name)} {' or '.join(choices)}",
        lambda s: getattr(s, name) in choices and s.uses(name),
    )
