"""The grammar of --core: `a+b` sets cores side by side, and `a,b` stacks them."""

import re

from ..registry import CORES
from .values import Call, call

MOST_CORES = 32
ALONE = ("qmdp", "none")  # which stand in no stack
TAKEN = "taken"  # the memory of the actions taken, which goes straight to the head
NAMES = ", ".join([*CORES, TAKEN])
EXPECTED = (
    f"one of {NAMES}, or module:name; or several of these but {' and '.join(ALONE)}, "
    "with any arguments, as in lru+phases,attention(cache=64)"
)


def _split(text: str, mark: str) -> list[str]:
    """The parts between the marks that lie outside parentheses."""
    return re.split(rf"[{mark}](?![^()]*\))", text)


def layers(written: str) -> list[list[Call]]:
    """The cores of each layer, from the first layer to the last."""
    return [list(map(call, _split(layer, "+"))) for layer in _split(written, ",")]


def names(written: str) -> list[str]:
    return [name for layer in layers(written) for name, _, _ in layer]


def _spelled(core: Call) -> str:
    name, arguments, keywords = core
    given = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in keywords.items())]
    return (name if ":" in name else name.lower()) + (f"({', '.join(given)})" if given else "")


def parse(value: object) -> str:
    """The value in one spelling, so that equal cores make equal experiments."""
    try:
        spelled = ",".join("+".join(map(_spelled, layer)) for layer in layers(str(value)[:10_000]))
        named = [core for layer in layers(spelled) for core in layer if core != (TAKEN, [], {})]
    except ValueError:
        raise ValueError(EXPECTED) from None
    known = all(":" in name or (name in CORES and name not in ALONE) for name, _, _ in named)
    if not (spelled in ALONE or (known and len(named) <= MOST_CORES)):
        raise ValueError(EXPECTED)
    return spelled
