"""Parsers for the values of settings, which come from flags, TOML files and Python alike.

A parser returns the clean value, or raises ValueError with what it expected.
"""

import ast
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

Parser = Callable[[Any], Any]
Call = tuple[str, list[Any], dict[str, Any]]  # a name, its arguments and its keywords

IMPORT_PATH = r"\w+(?:\.\w+)*:\w+"
SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}


def _decimal(value: object) -> Decimal | None:
    try:
        parsed = Decimal(str(value))
    except InvalidOperation:
        return None
    return parsed if parsed.is_finite() else None


def count(low: int, high: int) -> Parser:
    def parse(value: object) -> int:
        parsed = _decimal(value)
        if parsed is None or not low <= parsed <= high or parsed != int(parsed):
            raise ValueError(f"a whole number from {low:,} to {high:,}, written like 1000 or 1e6")
        return int(parsed)

    return parse


def number(low: float, high: float) -> Parser:
    def parse(value: object) -> float:
        parsed = _decimal(value)
        if parsed is None or not low <= float(parsed) <= high:
            raise ValueError(f"a number from {low:g} to {high:g}")
        return float(parsed)

    return parse


def discounts(value: object) -> tuple[float, ...]:
    """Up to eight numbers such as `0,0.9`, largest first, or `none`."""
    if str(value).strip().lower() == "none":
        return ()
    listed = value if isinstance(value, list | tuple) else str(value).split(",")
    with suppress(ValueError):
        if len(listed) <= 8:
            return tuple(sorted(set(map(number(0, 0.9999), listed)), reverse=True))
    raise ValueError("up to 8 numbers from 0 to 0.9999, written like 0,0.9, or none")


def written(value: object) -> str:
    """A clean value as a flag would give it."""
    if isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"))
    if isinstance(value, tuple) and all(isinstance(part, float) for part in value):
        return ",".join(map(written, value)) or "none"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _quantity(value: object, units: Mapping[str, int], expected: str) -> float:
    word = str(value).strip().lower()
    digits = word.rstrip("abcdefghijklmnopqrstuvwxyz")
    amount, unit = _decimal(digits), word[len(digits) :]
    if amount is None or unit not in units or not 0 < float(amount) * units[unit] < math.inf:
        raise ValueError(expected)
    return float(amount) * units[unit]


def duration(value: object) -> float:
    """A time such as `10m`, in seconds."""
    return _quantity(value, SECONDS, "a time such as 90s, 10m or 2h")


def size(value: object) -> int:
    """A size such as `4GB`, in bytes."""
    return math.ceil(_quantity(value, BYTES, "a size such as 500MB or 4GiB"))


def switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def choice(options: Iterable[str]) -> Parser:
    def parse(value: object) -> str:
        word = str(value).strip().lower().replace("_", "-")
        if word not in options:
            raise ValueError("one of " + ", ".join(options))
        return word

    return parse


def device(value: object) -> str:
    word = str(value).strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,3})?", word):
        raise ValueError("auto, cpu, cuda or cuda:N")
    return word


def ray_address(value: object) -> str:
    word = str(value).strip().lower()
    port = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-f:]+\]):(\d{1,5})", word)
    if word != "auto" and not (port and int(port[1]) < 2**16):
        raise ValueError("auto or HOST:PORT")
    return word


def choice_or_custom(options: Iterable[str]) -> Parser:
    def parse(value: object) -> str:
        word = str(value).strip()
        if word.lower() in options:
            return word.lower()
        if not re.fullmatch(IMPORT_PATH, word):
            raise ValueError(f"one of {', '.join(options)}, or module:name")
        return word.replace(".py:", ":")

    return parse


def call(written: str) -> Call:
    """The parts of `module:Name(1, size=2)`. Only literals are read, and nothing is run."""
    found = re.fullmatch(rf"\s*({IMPORT_PATH}|\w+)\s*(\(.*\))?\s*", written, re.DOTALL)
    with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        node = ast.parse(f"f{found and (found[2] or '()')}", mode="eval").body
        if found and isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            named = {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
            return found[1].replace(".py:", ":"), list(map(ast.literal_eval, node.args)), named
    raise ValueError("names such as TimeLimit(50) or module:Name(size=2), with literal arguments")


def calls(value: object) -> tuple[str, ...]:
    listed = tuple(map(str, value if isinstance(value, list | tuple) else [value]))
    for written in listed:
        call(written)
    return listed


def text(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise ValueError("text that is not empty")
    return str(os.fspath(value))


def table(value: object) -> dict[str, Any]:
    """A JSON object. Nothing else is taken, so a run folder gives back exactly what was passed."""
    try:
        parsed = json.loads(value if isinstance(value, str) else json.dumps(value))
    except (RecursionError, TypeError, ValueError):
        parsed = None
    if not isinstance(parsed, dict):
        raise ValueError('a JSON object such as {"size": 9}')
    return parsed
