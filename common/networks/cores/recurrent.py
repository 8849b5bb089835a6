"""Memory cores. A state is one flat fp32 row for each window, and zero when an episode begins."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ...config.settings import Settings
from ...types import Spaces
from ..accelerated.gather import gather
from ..accelerated.packed import ACTING_ROWS, Product, multiplier
from ..accelerated.stepped_lstm import Recurrence, step

WIDE = 512  # units, below which the built-in LSTM is the faster one for several steps


class Core(nn.Module):
    """(inputs [T, B, H], prev_action [T, B], state [B, S]) -> (outputs [T, B, O], state [B, S])."""

    state_size: int
    output_size: int
    needs_fp32 = False

    def hold_weights(self) -> None:
        """Called on a network that only acts, each time its weights have been set."""

    def shared(
        self, distinct: Tensor, index: Tensor, prev_action: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As a call on `distinct[index]`. [U, H] and [T, B]."""
        outputs, after = self(gather(distinct, index[..., None]), prev_action, state)
        return outputs, after


@torch.no_grad()
def _lengthen_memory(rnn: nn.RNNBase) -> None:
    """By default a unit forgets half of what it holds at each step, so a cue from five steps ago
    is too faint to learn from. The second gate, which keeps the state, gets a range of biases.
    """
    size = rnn.hidden_size
    rnn.get_parameter("bias_hh_l0")[size : 2 * size] += torch.linspace(0, 3, size)


class Lstm(Core):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.output_size = settings.core_size or settings.hidden_size
        self.state_size = 2 * self.output_size
        self.rnn = nn.LSTM(settings.hidden_size, self.output_size)
        _lengthen_memory(self.rnn)
        self._held: tuple[Product, Tensor] | None = None

    def hold_weights(self) -> None:
        if self.rnn.weight_hh_l0.is_cpu:  # then a step is one product
            from_input, from_hidden, bias, other_bias = (p.detach() for p in self.rnn.parameters())
            both = torch.cat([from_input, from_hidden], 1)
            self._held = multiplier(both, ACTING_ROWS), bias + other_bias

    def shared(
        self, distinct: Tensor, index: Tensor, prev_action: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        if not self._steps(distinct):
            return super().shared(distinct, index, prev_action, state)
        return self._recur(gather(self._drive(distinct), index[..., None]), state)

    def _steps(self, like: Tensor) -> bool:
        return like.is_cpu and self.output_size >= WIDE and not torch.compiler.is_exporting()

    def _drive(self, inputs: Tensor) -> Tensor:
        from_input, _, bias, other_bias = self.rnn.parameters()
        return linear(inputs, from_input, bias + other_bias)

    def _recur(self, drives: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, after = Recurrence.apply(drives, self.rnn.weight_hh_l0.to(drives.dtype), state)
        return outputs, after

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if self._held and len(inputs) == 1 and not torch.compiler.is_exporting():
            (multiply, bias), (hidden, cell) = self._held, state.chunk(2, -1)
            gates = multiply(torch.cat([inputs[0], hidden.to(inputs.dtype)], 1)).float().add_(bias)
            hidden, cell, _ = step(gates, cell)
            return hidden[None], torch.cat([hidden, cell], 1)
        if self._steps(inputs):
            return self._recur(self._drive(inputs), state)
        hidden, cell = (half.contiguous() for half in state.to(inputs.dtype)[None].chunk(2, -1))
        outputs, after = self.rnn(inputs, (hidden, cell))
        # By shape and not by index: torch 2.11 exports the last state with one more dimension.
        return outputs, torch.cat(after, -1).reshape(state.shape).float()


class Gru(Core):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.state_size = self.output_size = settings.core_size or settings.hidden_size
        self.rnn = nn.GRU(settings.hidden_size, self.output_size)
        _lengthen_memory(self.rnn)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, after = self.rnn(inputs, state.to(inputs.dtype)[None].contiguous())
        return outputs, after[0].float()


class Memoryless(Core):
    """Adds nothing, so the head sees the present observation alone."""

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.state_size, self.output_size = 0, settings.hidden_size

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(inputs), state


class RollingWindow(Core):
    """At every step, runs another core from a zero state over the latest few inputs.

    The state is those inputs, so each is computed once however many windows hold it.
    """

    def __init__(self, core: Core, settings: Settings) -> None:
        super().__init__()
        self.core, self._length = core, settings.core_window
        self.state_size = (self._length - 1) * settings.hidden_size
        self.output_size = core.output_size

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        steps, count, width = inputs.shape
        earlier = state.reshape(count, self._length - 1, width).transpose(0, 1)
        line = torch.cat([earlier.to(inputs.dtype), inputs])
        windows = torch.stack([line[at : at + steps] for at in range(self._length)]).flatten(1, 2)
        zero = state.new_zeros(steps * count, self.core.state_size)
        outputs, _ = self.core(windows, None, zero)  # an LSTM or GRU ignores the action
        after = line[steps:].transpose(0, 1).flatten(1).float()
        return outputs[-1].unflatten(0, (steps, count)), after
