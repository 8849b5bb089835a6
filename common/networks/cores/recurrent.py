"""The LSTM, the GRU, and the core that remembers nothing."""

import torch
from torch import Tensor, nn

from ...config.network import NetworkSettings
from ...types import Spaces
from .base import Core


@torch.no_grad()
def _lengthen_memory(rnn: nn.RNNBase) -> None:
    """Spreads the forget gate's biases, as by default a unit loses half its state at each step."""
    size = rnn.hidden_size
    rnn.get_parameter("bias_hh_l0")[size : 2 * size] += torch.linspace(0, 3, size)


class Lstm(Core):
    """One LSTM layer, whose state is its output and then its cell."""

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        size = settings.core_size or settings.hidden_size
        super().__init__(2 * size, size)
        self.rnn = nn.LSTM(settings.hidden_size, size)
        _lengthen_memory(self.rnn)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell = (half.contiguous() for half in state.to(inputs.dtype)[None].chunk(2, -1))
        outputs, after = self.rnn(inputs, (hidden, cell))
        # By shape and not by index: torch 2.11 exports the last state with one more dimension.
        return outputs, torch.cat(after, -1).reshape(state.shape).float()


class Gru(Core):
    """One GRU layer."""

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        size = settings.core_size or settings.hidden_size
        super().__init__(size, size)
        self.rnn = nn.GRU(settings.hidden_size, size)
        _lengthen_memory(self.rnn)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, after = self.rnn(inputs, state.to(inputs.dtype)[None].contiguous())
        return outputs, after[0].float()


class Memoryless(Core):
    """A core that adds nothing, so the head sees the present observation alone."""

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        super().__init__(0, settings.hidden_size)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(inputs), state
