"""The batch of one update."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.networks.actions import ActionParts
from ..common.networks.cores.base import Packing


class Rows(NamedTuple):
    """Consecutive rows of B windows. Row t holds all that the agent knew before it acted at t."""

    frames: Tensor  # [N, ...]: the blank frame, then the visible ones
    frame_index: Tensor  # [--frame-stack − 1 + T, B], into frames
    prev_action: Tensor  # [T, B]
    prev_reward: Tensor  # [T, B]


class Batch(NamedTuple):
    """B windows of up to T steps, time-major.

    Packed windows lie end to end in one column, in which each one's last row is not `valid`.
    `state`, `starts` and `burns_in` still have an entry for each window.
    """

    burn_in: Rows  # no rows if no window has any
    trace: Rows  # T + 1 rows, the final observation included
    packing: Packing  # no rows if the windows lie side by side
    state: Tensor  # [B, S], before the first row; [B, 0] if replay holds none
    starts: Tensor  # [B]: begins at its episode's first row
    burns_in: Tensor  # [B]
    continues: Tensor  # [B]: takes the state that the last update left; [0] if none is carried
    valid: Tensor  # [T, B]; False past the episode's end
    terminated: Tensor  # [T, B]; False at a time limit, so that we still bootstrap
    weight: Tensor  # [B]
    action_mask: Tensor  # [T + 1, B, A], or [T + 1, B, 0] if actions are not masked
    t: Tensor  # [T, B]: steps of the episode before each
    extras: dict[str, Tensor]  # [T, B] for each extra field of the actions

    @property
    def actions(self) -> Tensor:
        """The actions taken [T, B], with 0 in the padding."""
        return torch.where(self.valid, self.trace.prev_action[1:], 0)

    def tensors(self) -> list[Tensor]:
        return [*self.burn_in, *self.trace, *self.packing, *self[3:-1], *self.extras.values()]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        rows = (Rows(*map(change, rows)) for rows in (self.burn_in, self.trace))
        extras = {name: change(values) for name, values in self.extras.items()}
        packing = Packing(*map(change, self.packing))
        return Batch._make([*rows, packing, *map(change, self[3:-1]), extras])

    def for_loss(self, columns: int, actions: ActionParts) -> "Batch":
        """The batch with each column as often as a head's output has it, and actions by parts."""
        if columns == 1:
            return self

        def repeated(values: Tensor) -> Tensor:
            return values[..., None].expand(*values.shape, columns).flatten(-2)

        choices = actions.split(self.trace.prev_action).repeat(1, 1, columns // actions.count)
        reward = repeated(self.trace.prev_reward)
        return self._replace(
            trace=self.trace._replace(prev_action=choices.flatten(1), prev_reward=reward),
            valid=repeated(self.valid),
            terminated=repeated(self.terminated),
            weight=repeated(self.weight),
            action_mask=repeated(self.action_mask.mT).mT,
            t=repeated(self.t),
            extras={name: repeated(values) for name, values in self.extras.items()},
        )
