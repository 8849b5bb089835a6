"""Charges the time that chosen methods take, and the bytes that they carry, to named accounts."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

Size = Callable[[tuple[Any, ...], Any], int]  # from a call's arguments and its result


class Stopwatch:
    """For one thread. A watched method's time is not charged to the one that called it."""

    def __init__(self, settle: Callable[[], object]) -> None:
        """`settle` waits for any work that a device has yet to finish."""
        self.seconds, self.carried = defaultdict[str, float](float), defaultdict[str, int](int)
        self._settle, self._inner = settle, [0.0]

    def watching(
        self, owner: type, name: str, account: str, size: Size | None
    ) -> AbstractContextManager[Any]:
        method = getattr(owner, name)

        def timed(*arguments: Any, **keywords: Any) -> Any:
            self._inner.append(0.0)
            began = time.perf_counter()
            result = method(*arguments, **keywords)
            self._settle()
            spent = time.perf_counter() - began
            self.seconds[account] += spent - self._inner.pop()
            self._inner[-1] += spent
            if size:
                self.carried[account] += size(arguments, result)
            return result

        return patch.object(owner, name, timed)
