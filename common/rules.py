"""How a setting is declared: its check, its help, and when it has any effect."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .values import Parser

if TYPE_CHECKING:
    from .settings import Settings


@dataclass(frozen=True, slots=True)
class Condition:
    """When a setting has any effect."""

    wording: str
    holds: Callable[["Settings"], bool]


@dataclass(frozen=True, slots=True)
class Rule:
    parse: Parser
    help: str
    needs: Condition | None
    adjustable: bool  # may differ when a run resumes


def setting(
    default: Any,
    parse: Parser,
    help: str,
    needs: Condition | None = None,
    adjustable: bool = False,
    secret: bool = False,
) -> Any:
    metadata = {"rule": Rule(parse, help, needs, adjustable)}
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
