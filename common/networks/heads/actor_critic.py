"""The head of the on-policy algorithms."""

import torch
from torch import Tensor, nn

from ...config.settings import Settings
from ...types import Spaces
from .base import Head, HeadOutput, dense, output_layer


class ActorCriticHead(Head):
    """A policy's logits, with the state's value as the extra `baseline`."""

    is_policy = True

    def __init__(self, spaces: Spaces, settings: Settings, inputs: int) -> None:
        super().__init__(spaces, settings, inputs)
        width = settings.hidden_size
        layers = dense(inputs + width, width), output_layer(width, torch.zeros(1))
        self.baseline = nn.Sequential(*layers)

    def forward(self, hidden: Tensor, core: Tensor, embedding: Tensor) -> HeadOutput:
        seen = torch.cat([core, embedding], -1).detach()  # so its loss cannot bend the policy
        extras = {"baseline": self.baseline(seen).squeeze(-1)}
        return HeadOutput(self.per_action(hidden).squeeze(-1), extras)
