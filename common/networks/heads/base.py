"""The plain head, which holds each action's value as one number, and which the others extend."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import huber_loss

from ...config.settings import Settings
from ...types import Spaces
from ..actions import choices_of


class HeadOutput(NamedTuple):
    """What a head makes of T × B rows.

    Each policy, and within it each part of an action that has a head, gets a column of its own.
    So B grows by those factors, and a loss need know of neither.
    """

    action_values: Tensor  # [T, B, A]: all that acting, masks and export read
    extras: dict[str, Tensor]  # each [T, B, ...], for the loss


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())


def output_layer(inputs: int, outputs: Tensor) -> nn.Linear:
    """A linear layer that gives these outputs until it has been trained."""
    layer = nn.Linear(inputs, len(outputs))
    nn.init.zeros_(layer.weight)
    layer.bias.data.copy_(outputs)
    return layer


def of_actions(values: Tensor, actions: Tensor) -> Tensor:
    """The entries of the actions taken. ([T + 1, B, A, ...], [T, B]) -> [T, B, ...]."""
    index = actions.view(*actions.shape, *(values.dim() - 2) * [1])
    return values[:-1].take_along_dim(index, 2).squeeze(2)


class Head(nn.Module):
    """A linear output layer, with --dueling's streams, and the loss that fits its values."""

    is_policy = False  # whether `action_values` are logits to sample, and not values to maximise
    gammas: Tensor  # [columns]

    def __init__(
        self, spaces: Spaces, settings: Settings, inputs: int, first: Tensor | None = None
    ) -> None:
        """Gives each action K outputs, which begin at the values `first` [K]. By default K is 1."""
        super().__init__()
        first = torch.zeros(1) if first is None else first
        choices = choices_of(spaces, settings)
        self._size, self._dueling, self.parts = len(first), settings.dueling, len(choices)
        self._policies, self._taken = len(settings.policies), 0
        self.columns = self._policies * self.parts  # for each window
        gammas = [policy.gamma for policy in settings.policies for _ in choices]
        self.register_buffer("gammas", torch.tensor(gammas, dtype=torch.float64), persistent=False)
        self.output: nn.Module = nn.Identity()  # a core that plans gives the values itself
        if settings.uses("head"):
            outputs = self.columns * (max(choices) + settings.dueling)
            self.output = output_layer(inputs, first.repeat(outputs))
        if settings.recalls_actions:
            self._taken = self.parts * max(choices)
            self.if_taken = output_layer(inputs, torch.zeros(self.columns * self._size))

    def per_action(self, hidden: Tensor) -> Tensor:
        """The K outputs of each action. [T, B, H] -> [T, B × columns, A, K].

        With the core `taken`, `hidden` ends with its ones and zeros.
        """
        if self._taken:
            hidden, taken = hidden.split([hidden.shape[-1] - self._taken, self._taken], -1)
        layout = self._policies, self.parts, -1, self._size
        outputs: Tensor = self.output(hidden).unflatten(-1, layout)
        if self._dueling:
            value, advantage = outputs.split([1, outputs.shape[-2] - 1], -2)
            outputs = value + advantage - advantage.mean(-2, keepdim=True)
        if self._taken:
            weights = self.if_taken(hidden).unflatten(-1, layout)
            outputs = outputs + weights * taken.unflatten(-1, (1, self.parts, -1, 1))
        return outputs.flatten(1, 3)

    def forward(self, hidden: Tensor, core: Tensor, embedding: Tensor) -> HeadOutput:
        """The output for the last hidden layer, the core's output and the encoder's."""
        return HeadOutput(self.per_action(hidden).squeeze(-1), {})

    def losses(self, output: HeadOutput, actions: Tensor, targets: Tensor) -> Tensor:
        """The losses [T, B] of an output of T + 1 rows, for actions and targets [T, B]."""
        return huber_loss(of_actions(output.action_values, actions), targets, reduction="none")
