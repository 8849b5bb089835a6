"""Memory cores. A state is one flat fp32 row for each window, and zero when an episode begins."""

import torch
from torch import Tensor, nn

from ..records import Spaces
from ..settings import Settings
from .stepped_lstm import unroll_by_steps

WIDE = 512  # units; at 256 the built-in LSTM is still the faster one


class Core(nn.Module):
    """(inputs [T, B, H], state [B, S]) -> (outputs [T, B, H], state [B, S])."""

    state_size: int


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
        self.state_size = 2 * settings.hidden_size
        self.rnn = nn.LSTM(settings.hidden_size, settings.hidden_size)
        _lengthen_memory(self.rnn)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        # For a single step, the built-in LSTM spends most of its time rearranging its weights.
        slow_when_wide = inputs.requires_grad or len(inputs) == 1
        if inputs.is_cpu and self.rnn.hidden_size >= WIDE and slow_when_wide:
            return unroll_by_steps(self.rnn, inputs, state)
        hidden, cell = (half.contiguous() for half in state.to(inputs.dtype)[None].chunk(2, -1))
        outputs, after = self.rnn(inputs, (hidden, cell))
        return outputs, torch.cat(after, -1)[0].float()


class Gru(Core):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.state_size = settings.hidden_size
        self.rnn = nn.GRU(settings.hidden_size, settings.hidden_size)
        _lengthen_memory(self.rnn)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, after = self.rnn(inputs, state.to(inputs.dtype)[None].contiguous())
        return outputs, after[0].float()


class Memoryless(Core):
    """Adds nothing, so the head sees the present observation alone."""

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.state_size = 0

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(inputs), state
