"""The interface of a core, and the rolling window, which wraps one."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...config.network import NetworkSettings


class Packing(NamedTuple):
    """Where W windows lie among N rows, end to end. Rows that belong to none have the age 0."""

    window: Tensor  # [N]
    age: Tensor  # [N]: the row's place in its window
    rows: Tensor  # [L, W]: those of each window, and past its end any other
    resumes: Tensor  # [W]: which begin within their episodes; [0] if none does


class Core(nn.Module):
    """A network's memory, whose state is one flat fp32 row for each episode.

    `forward` maps (inputs [T, B, H], prev_action [T, B], state [B, S]) to (outputs [T, B, O],
    state [B, S]). Actors call it with T = 1, and the learner with whole windows. Both must
    agree, so a core has no dropout or BatchNorm. O must be H, unless --head is plain.
    """

    stored_as: type[np.floating] = np.float16  # the type in which replay holds a state
    needs_fp32 = False  # whether bf16 is too coarse for it
    needs_block = False  # whether it works only within a residual block, even on its own
    zero_state: Tensor

    def __init__(self, state_size: int, output_size: int) -> None:
        super().__init__()
        self.state_size, self.output_size = state_size, output_size
        self.register_buffer("zero_state", torch.zeros(state_size), persistent=False)

    def initial_state(self) -> Tensor:
        """The state [S] with which an episode begins. It may depend on weights that train."""
        return self.zero_state

    def packed(
        self, inputs: Tensor, prev_action: Tensor, state: Tensor, packing: Packing
    ) -> Tensor:
        """The outputs [N, O] of packed rows [N, H] and [N], from each window's state [W, S].

        This sets the windows side by side. A core that can begin afresh at any row need not.
        """
        outputs: Tensor = self(gather_rows(inputs, packing.rows), prev_action[packing.rows], state)[
            0
        ]
        return gather_rows(outputs.flatten(0, 1), packing.age * len(state) + packing.window)


def gather_rows(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a gradient that is quicker and the same in every run."""
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


class RollingWindow(Core):
    """A core that, at every step, runs another afresh over the latest few inputs.

    The state is those inputs, so each is computed once however many windows hold it.
    """

    def __init__(self, core: Core, settings: NetworkSettings) -> None:
        super().__init__((settings.core_window - 1) * settings.hidden_size, core.output_size)
        self.core, self._length = core, settings.core_window

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        steps, count, width = inputs.shape
        earlier = state.reshape(count, self._length - 1, width).transpose(0, 1)
        line = torch.cat([earlier.to(inputs.dtype), inputs])
        windows = torch.stack([line[at : at + steps] for at in range(self._length)]).flatten(1, 2)
        first = self.core.initial_state().expand(steps * count, -1)
        outputs, _ = self.core(windows, None, first)  # an LSTM or GRU ignores the action
        after = line[steps:].transpose(0, 1).flatten(1).float()
        return outputs[-1].unflatten(0, (steps, count)), after
