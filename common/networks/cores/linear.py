"""Linear recurrences, which are computed for all the steps of a window at once."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ...config.network import NetworkSettings
from ...config.values import count, number
from ...types import Spaces
from ..scan import scan
from .base import Core, Packing, gather_rows
from .stack import argument

UNITS = count(1, 8192)
SLOWEST_SLOPE = 1 / 16  # of a sine near zero, for each unit of the input's sum
ANGLE_SCALE = 10  # an oscillator's angle is held this many times as large, so that it moves slowly


def running_sums(terms: Tensor, before: Tensor, packing: Packing) -> Tensor:
    """The sums of packed terms [N, U] along each window, on top of its `before` [W, U]."""
    sums = terms.cumsum(0)
    earlier = gather_rows(sums, packing.rows[0]) - gather_rows(terms, packing.rows[0])
    return sums + gather_rows(before - earlier, packing.window)


class Lru(Core):
    """Damped oscillators, which recall by lag: a linear recurrent unit (Orvieto and others, 2023).

    Each is a complex number that turns, shrinks and takes in the input at every step. They begin
    with time scales from `shortest` to `longest` steps. The state holds them as real pairs.
    """

    needs_fp32 = needs_block = True

    def __init__(
        self,
        spaces: Spaces,
        settings: NetworkSettings,
        units: int | None = None,
        shortest: float = 4,
        longest: float = 400,
    ) -> None:
        width = settings.hidden_size
        size = argument("units", min(width, 64) if units is None else units, UNITS)
        least = argument("shortest", shortest, number(1, 1e5))
        most = argument("longest", longest, number(least, 1e5))
        super().__init__(2 * size, width)
        self.log_rate = nn.Parameter(-torch.empty(size).uniform_(math.log(least), math.log(most)))
        self.angle = nn.Parameter(ANGLE_SCALE * math.pi * torch.rand(size))
        self.input, self.output = nn.Linear(width, 2 * size), nn.Linear(2 * size, width)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        factor, terms = self._terms(inputs)
        states = terms[:1] + _times(factor, state)
        if len(inputs) > 1:  # a single step has no complex number, which ONNX lacks
            goes_on = torch.ones_like(inputs[:, :1, :1])
            states = scan(factor, goes_on, torch.cat([states, terms[1:]]))
        return self.output(states), states[-1]

    def packed(
        self, inputs: Tensor, prev_action: Tensor, state: Tensor, packing: Packing
    ) -> Tensor:
        factor, terms = self._terms(inputs)
        terms = terms.index_add_(0, packing.rows[0], _times(factor, state))
        return self.output(scan(factor, packing.age[:, None] > 0, terms))  # type: ignore[no-any-return]

    def _terms(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each step's factor, and its input, which is scaled so that its sum does not swell."""
        size, angle = (-self.log_rate.exp()).exp(), self.angle / ANGLE_SCALE
        gain = (1 - size**2).clamp(min=1e-7).sqrt()
        terms = _scaled(self.input, _pairs(gain, gain), inputs)
        return _pairs(size * angle.cos(), size * angle.sin()), terms


def _scaled(layer: nn.Linear, gain: Tensor, inputs: Tensor) -> Tensor:
    """`gain * layer(inputs)`, by way of the weights, which are fewer than the outputs."""
    return linear(inputs, gain[:, None] * layer.weight, gain * layer.bias)


def _pairs(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.stack([real, imaginary], -1).flatten(-2)


def _times(first: Tensor, second: Tensor) -> Tensor:
    """The product of complex numbers that are held as pairs."""
    (a, b), (x, y) = (pairs.unflatten(-1, (-1, 2)).unbind(-1) for pairs in (first, second))
    return _pairs(a * x - b * y, a * y + b * x)


class Phases(Core):
    """Angles that the input turns and that never fade, whose sines and cosines count exactly.

    Their speeds run from `slowest` to `fastest`. The state is the angles, from −π to π.
    """

    needs_fp32 = needs_block = True
    speed: Tensor

    def __init__(
        self,
        spaces: Spaces,
        settings: NetworkSettings,
        units: int | None = None,
        slowest: float = 0.01,
        fastest: float = 1,
    ) -> None:
        width = settings.hidden_size
        size = argument("units", min(width, 64) if units is None else units, UNITS)
        least = argument("slowest", slowest, number(1e-6, 100))
        most = argument("fastest", fastest, number(least, 100))
        super().__init__(size, width)
        self.register_buffer("speed", torch.logspace(math.log10(least), math.log10(most), size))
        self.input = nn.Linear(width, size)
        self.of_sines, self.of_cosines = nn.Linear(size, width), nn.Linear(size, width, bias=False)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        angles = state + self._turns(inputs).cumsum(0)
        return self._read(angles), angles[-1] - math.tau * (angles[-1] / math.tau).round()

    def packed(
        self, inputs: Tensor, prev_action: Tensor, state: Tensor, packing: Packing
    ) -> Tensor:
        return self._read(running_sums(self._turns(inputs), state, packing))

    def _turns(self, inputs: Tensor) -> Tensor:
        """Rectified, so that some angles stand quite still through a long, uneventful stretch."""
        return _scaled(self.input, self.speed, inputs).relu()

    def _read(self, angles: Tensor) -> Tensor:
        """Slow sines are enlarged, so that a small count shows in them as a plain sum."""
        gain = (SLOWEST_SLOPE / self.speed).clamp(min=1)
        sines = linear(angles.sin(), gain * self.of_sines.weight, self.of_sines.bias)
        return sines + self.of_cosines(angles.cos())  # type: ignore[no-any-return]
