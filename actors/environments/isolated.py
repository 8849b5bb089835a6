"""A batch of environments, each in a process of its own. They step at the same time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...common.custom_code import Code
from ...common.types import Array
from .remote import Remote
from .vector import StepResult, VectorEnv


class _Copy:
    """One environment, in the process that holds it. Each answer carries its mask."""

    def __init__(self, make: Callable[[], VectorEnv]) -> None:
        self._vector_env = vector_env = make()
        self.render, self.close = vector_env.render, vector_env.close

    def spaces(self) -> Any:
        return self._vector_env.spaces

    def reset(self, seeds: Array) -> tuple[Array, Array | None]:
        return self._vector_env.reset(seeds), self._vector_env.action_mask

    def step(self, actions: Array) -> tuple[StepResult, Array | None]:
        return self._vector_env.step(actions), self._vector_env.action_mask


def _joined(parts: list[Any]) -> Any:
    given = [part for part in parts if part is not None]
    return np.concatenate(given) if given else None


class SubprocessVectorEnv(VectorEnv):
    """A vector environment with a process for each copy."""

    def __init__(self, code: Code, make_one: Callable[[], VectorEnv], count: int) -> None:
        self._copies = [Remote(code, lambda: _Copy(make_one)) for _ in range(count)]
        try:
            self.spaces = self._first("spaces")
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        return np.concatenate(self._each("reset", seeds))

    def step(self, actions: Array) -> StepResult:
        results = self._each("step", actions)
        return StepResult(*(_joined(list(field)) for field in zip(*results, strict=True)))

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
        self.action_mask = _joined(list(masks))
        return list(results)
