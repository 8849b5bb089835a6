"""The HL-Gauss head and its loss (Imani and White, 2018; Farebrother and others, 2024)."""

import math

import torch
from torch import Tensor, nn

from ...config.settings import Settings
from ...types import Spaces
from .base import Head, HeadOutput, of_actions

# Bins are equally wide in asinh(value / LINEAR_UP_TO): narrow near zero, and wider further out.
LINEAR_UP_TO, WIDTH = 0.5, 0.2
BLUR = 0.75  # bins: the deviation of the Gaussian about a target
FIRST_BLUR = 3.5  # bins: that of a new network's histograms
LONGEST_HORIZON = 10_000  # steps


class Histogram(nn.Module):
    """Bins that hold every discounted sum of rewards from −1 to 1."""

    edges: Tensor  # [K + 1], in bins from zero
    values: Tensor  # [K]

    def __init__(self, gamma: float) -> None:
        super().__init__()
        largest = 1 / max(1 - gamma, 1 / LONGEST_HORIZON)
        reach = math.ceil(math.asinh(largest / LINEAR_UP_TO) / WIDTH + 2 * BLUR)
        middles = torch.arange(-reach, reach + 1.0)
        # Blurring and binning would raise the mean of a sinh by this factor, at every backup.
        growth = math.exp(WIDTH**2 * (BLUR**2 + 1 / 12) / 2)
        values = LINEAR_UP_TO * torch.sinh(WIDTH * middles) / growth
        self.register_buffer("values", values, persistent=False)
        self.register_buffer("edges", torch.arange(-reach - 0.5, reach + 1), persistent=False)

    def first_logits(self) -> Tensor:
        """The logits [K] of a histogram about zero."""
        return -((self.edges[1:] - 0.5) / FIRST_BLUR).square() / 2

    def mean(self, logits: Tensor) -> Tensor:
        """The value that some logits stand for. [..., K] -> [...]."""
        return logits.softmax(-1) @ self.values

    def about(self, targets: Tensor) -> Tensor:
        """A Gaussian's share in each bin, with that mean. [...] -> [..., K]."""
        places = ((targets / LINEAR_UP_TO).asinh() / WIDTH).clamp(self.edges[0], self.edges[-1])
        shares = torch.erf((self.edges - places[..., None]) / (BLUR * math.sqrt(2))).diff()
        return shares / shares.sum(-1, keepdim=True)


class HlGaussHead(Head):
    """A head whose values are the means of histograms, which are fitted by cross-entropy."""

    def __init__(self, spaces: Spaces, settings: Settings, inputs: int) -> None:
        histogram = Histogram(max(policy.gamma for policy in settings.policies))
        super().__init__(spaces, settings, inputs, histogram.first_logits())
        self.histogram = histogram

    def forward(self, hidden: Tensor, core: Tensor, embedding: Tensor) -> HeadOutput:
        logits = self.per_action(hidden)
        return HeadOutput(self.histogram.mean(logits), {"logits": logits})

    def losses(self, output: HeadOutput, actions: Tensor, targets: Tensor) -> Tensor:
        log_shares = of_actions(output.extras["logits"], actions).log_softmax(-1)
        return -(self.histogram.about(targets) * log_shares).sum(-1)
