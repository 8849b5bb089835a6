"""Cores side by side in a residual block, and such blocks one after another."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...config.values import Parser
from ...errors import DrqnError
from .base import Core, Packing


def argument(name: str, value: object, parse: Parser) -> Any:
    """An argument of a core, checked as a setting's value is."""
    try:
        return parse(value)
    except ValueError as expected:
        raise DrqnError(f"In --core, {name} must be {expected}, not {value!r:.80}.") from None


class Block(nn.Module):
    """Cores that read one normalised input and add to it, and then a gated layer that does too."""

    def __init__(self, cores: list[Core], width: int) -> None:
        super().__init__()
        self.norm, self.cores = nn.LayerNorm(width), nn.ModuleList(cores)
        self.gated = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Linear(width, width)
        )

    def forward(self, inputs: Tensor, outputs: list[Tensor]) -> Tensor:
        """The block's output, given what its cores made of the normalised inputs."""
        mixed = sum(outputs, inputs)
        return mixed + self.gated(mixed)  # type: ignore[no-any-return]


class Stack(Core):
    """A core of blocks. Its state is those of all their cores, end to end."""

    needs_fp32 = True

    def __init__(self, layers: list[list[Core]], width: int) -> None:
        cores = [core for layer in layers for core in layer]
        super().__init__(sum(core.state_size for core in cores), width)
        self.blocks = nn.ModuleList(Block(layer, width) for layer in layers)
        self.stored_as = np.result_type(*(core.stored_as for core in cores)).type
        self._layers, self._sizes = layers, [core.state_size for core in cores]

    def initial_state(self) -> Tensor:
        return torch.cat([core.initial_state() for layer in self._layers for core in layer])

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        states, after = iter(state.split(self._sizes, 1)), []
        for block, cores in zip(self.blocks, self._layers, strict=True):
            seen = block.get_submodule("norm")(inputs)
            results = [core(seen, prev_action, next(states)) for core in cores]
            inputs = block(inputs, [outputs for outputs, _ in results])
            after += [last for _, last in results]
        return inputs, torch.cat(after, 1)

    def packed(
        self, inputs: Tensor, prev_action: Tensor, state: Tensor, packing: Packing
    ) -> Tensor:
        states = iter(state.split(self._sizes, 1))
        for block, cores in zip(self.blocks, self._layers, strict=True):
            seen = block.get_submodule("norm")(inputs)
            outputs = [core.packed(seen, prev_action, next(states), packing) for core in cores]
            inputs = block(inputs, outputs)
        return inputs
