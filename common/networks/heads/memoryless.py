"""A head with a twin that sees the present observation alone."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from ...config.settings import Settings
from ...registry import load_part
from ...types import Spaces
from .base import Head, HeadOutput, dense


class WithMemoryless(Head):
    """The run's head, whose columns are followed by those of a policy without memory.

    Where nothing needs remembering, memory only gives a network more to overfit to.
    """

    def __init__(self, spaces: Spaces, settings: Settings, inputs: int) -> None:
        super().__init__(spaces, replace(settings, core="none"), 1)
        self.output, kind, width = (
            nn.Identity(),
            load_part(settings.parts.head),
            settings.hidden_size,
        )
        alone = replace(settings, memoryless_head=False)
        self.main: Head = kind(spaces, alone, inputs)
        self.hidden = dense(width, 2 * width)
        self.twin: Head = kind(spaces, replace(alone, core="none", extra_gammas=()), 2 * width)

    def forward(self, hidden: Tensor, core: Tensor, embedding: Tensor) -> HeadOutput:
        main = self.main(hidden, core, embedding)
        twin = self.twin(self.hidden(embedding), core, embedding)

        def joined(first: Tensor, last: Tensor) -> Tensor:
            by_window = (part.unflatten(1, (hidden.shape[1], -1)) for part in (first, last))
            return torch.cat(list(by_window), 2).flatten(1, 2)

        extras = {name: joined(main.extras[name], twin.extras[name]) for name in main.extras}
        return HeadOutput(joined(main.action_values, twin.action_values), extras)

    def losses(self, output: HeadOutput, actions: Tensor, targets: Tensor) -> Tensor:
        return self.main.losses(output, actions, targets)
