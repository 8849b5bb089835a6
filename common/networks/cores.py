"""Memory cores. A state is one flat fp32 row for each window, and zero when an episode begins."""

import torch
from torch import Tensor, nn

from ..records import Spaces
from ..settings import Settings
from .stepped_lstm import unroll_by_steps

WIDE = 512  # units; at 256 the built-in LSTM is still the faster one


class Core(nn.Module):
    """(inputs [T, B, H], prev_action [T, B], state [B, S]) -> (outputs [T, B, O], state [B, S])."""

    state_size: int
    output_size: int
    needs_fp32 = False

    def hold_weights(self) -> None:
        """Called on a network that only acts, each time its weights have been set."""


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

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        # For a single step, the built-in LSTM spends most of its time rearranging its weights.
        slow_when_wide = inputs.requires_grad or len(inputs) == 1
        wide = self.rnn.hidden_size >= WIDE and not torch.compiler.is_exporting()
        if inputs.is_cpu and wide and slow_when_wide:
            return unroll_by_steps(self.rnn, inputs, state)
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
