"""A batch of environments, each in a process of its own. They step at the same time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...common.own_code import Code
from ...common.records import Array
from .remote import Remote
from .simulators import Outcome, Simulator


class _Copy:
    """One environment, in the process that holds it. Each answer carries its mask."""

    def __init__(self, make: Callable[[], Simulator]) -> None:
        self._simulator = simulator = make()
        self.render, self.close = simulator.render, simulator.close

    def spaces(self) -> Any:
        return self._simulator.spaces

    def reset(self, seeds: Array) -> tuple[Array, Array | None]:
        return self._simulator.reset(seeds), self._simulator.legal

    def step(self, actions: Array) -> tuple[Outcome, Array | None]:
        return self._simulator.step(actions), self._simulator.legal


def _joined(parts: list[Any]) -> Any:
    given = [part for part in parts if part is not None]
    return np.concatenate(given) if given else None


class IsolatedSimulator(Simulator):
    def __init__(self, code: Code, make_one: Callable[[], Simulator], count: int) -> None:
        self._copies = [Remote(code, lambda: _Copy(make_one)) for _ in range(count)]
        try:
            self.spaces = self._first("spaces")
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        return np.concatenate(self._each("reset", seeds))

    def step(self, actions: Array) -> Outcome:
        outcomes = self._each("step", actions)
        return Outcome(*(_joined(list(field)) for field in zip(*outcomes, strict=True)))

    def render(self) -> Any:
        return self._first("render")

    def close(self) -> None:
        for copy in self._copies:
            copy.close()

    def _first(self, method: str) -> Any:
        self._copies[0].ask(method)
        return self._copies[0].answer()

    def _each(self, method: str, arguments: Array) -> list[Any]:
        for index, copy in enumerate(self._copies):
            copy.ask(method, arguments[index : index + 1])
        results, masks = zip(*(copy.answer() for copy in self._copies), strict=True)
        self.legal = _joined(list(masks))
        return list(results)
