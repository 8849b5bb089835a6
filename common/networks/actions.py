"""An action as a network holds it: one choice, or a choice for each of its parts."""

import torch
from torch import Tensor, nn

from ..config.settings import Settings
from ..errors import DrqnError
from ..types import MOST_ACTIONS, NO_ACTION, Spaces, strides


def choices_of(spaces: Spaces, settings: Settings) -> list[int]:
    """How many values each of an action's choices is made among."""
    sizes = spaces.part_sizes if settings.action_heads == "parts" else [spaces.num_actions]
    if max(sizes) > MOST_ACTIONS:
        raise DrqnError(
            f"This environment's actions have over {MOST_ACTIONS:,} combinations, too many for a "
            "value each; use Q-learning with --action-heads parts."
        )
    return sizes


class ActionParts(nn.Module):
    """The way between an action's number and its P choices, each among at most A values."""

    sizes: Tensor  # [P]
    strides: Tensor  # [P]
    values: Tensor  # [A]: 0, 1, …

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.count, self.width, self.uneven = len(sizes), max(sizes), len(set(sizes)) > 1
        self.register_buffer("sizes", torch.tensor(sizes), persistent=False)
        self.register_buffer("strides", torch.tensor(strides(sizes)), persistent=False)
        self.register_buffer("values", torch.arange(self.width), persistent=False)

    def split(self, actions: Tensor) -> Tensor:
        """The choices that make up actions. [...] -> [..., P]."""
        actions = actions[..., None]
        if self.count == 1:
            return actions
        choices = actions // self.strides % self.sizes
        return torch.where(actions == NO_ACTION, NO_ACTION, choices)

    def join(self, choices: Tensor) -> Tensor:
        """The actions that choices make up. [N × P] -> [N]."""
        if self.count == 1:
            return choices
        # ONNX Runtime rounds a plain sum of large integers, as if they were floats.
        return (choices.view(-1, self.count) * self.strides).cumsum(1)[:, -1]

    def one_hot(self, actions: Tensor) -> Tensor:
        """Which value each choice took. [...] -> [..., P × A]."""
        return (self.split(actions)[..., None] == self.values).flatten(-2)

    def exists(self) -> Tensor:
        """Which of the A values each choice has. [P, A]."""
        return self.values < self.sizes[:, None]
