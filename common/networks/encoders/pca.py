"""The principal components of a frozen map's channels, from levels to levels."""

import torch
from torch import Tensor, nn

LARGEST_WEIGHT = 127  # with levels as inputs, the sums are exact in float32 and in TF32
SAMPLE_LEVEL = 48  # of each component's largest value in the sample, which leaves room for more
LEAST_RANGE = 16  # levels. Magnifying a fainter component further would leave it no room.


class PrincipalComponents(nn.Module):
    """A projection of whole numbers [..., C] to whole numbers [..., K], the same on any device."""

    basis: Tensor  # [C, K], whole numbers
    gains: Tensor  # [K]

    def __init__(self, channels: int, count: int) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(channels, count))
        self.register_buffer("gains", torch.ones(count))

    def fit(self, cells: Tensor) -> None:
        """Finds the components of [N, C]. They are not centred, so that zeros stay zeros."""
        rows = cells.double()
        vectors = torch.linalg.eigh(rows.T @ rows)[1].flip(1)[:, : len(self.gains)]
        self.basis.copy_((vectors * LARGEST_WEIGHT / vectors.abs().amax(0)).round())
        lengths = self.basis.norm(dim=0)
        ranges = (cells @ self.basis).abs().amax(0) / lengths
        self.gains.copy_(SAMPLE_LEVEL / (lengths * ranges.clamp(min=LEAST_RANGE)))

    def forward(self, cells: Tensor) -> Tensor:
        # The first rounding only keeps a runtime from folding the gains into the basis.
        return (cells @ self.basis).round_().mul_(self.gains).round_()
