"""Memory cores. A state is one flat fp32 row for each window, and zero when an episode begins."""

import torch
from torch import Tensor, nn

from ..records import Spaces
from ..settings import Settings


class Core(nn.Module):
    """(inputs [T, B, H], state [B, S]) -> (outputs [T, B, H], state [B, S])."""

    state_size: int


class Lstm(Core):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.state_size = 2 * settings.hidden_size
        self.rnn = nn.LSTM(settings.hidden_size, settings.hidden_size)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell = (half.contiguous() for half in state.to(inputs.dtype)[None].chunk(2, -1))
        outputs, after = self.rnn(inputs, (hidden, cell))
        return outputs, torch.cat(after, -1)[0].float()


class Gru(Core):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        self.state_size = settings.hidden_size
        self.rnn = nn.GRU(settings.hidden_size, settings.hidden_size)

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
