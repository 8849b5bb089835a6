"""Layers whose weights are laid out once for oneDNN, which otherwise does so at every call.

That halves the time of a product with few rows. It serves bf16 on the CPU, without gradients.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

Product = Callable[[Tensor], Tensor]

ACTING_ROWS = 16  # for which held weights are laid out; they serve any number


def multiplier(weight: Tensor, rows: int, bias: Tensor | None = None) -> Product:
    """x [rows, I] -> x @ weight.T + bias."""
    if weight.dtype != torch.bfloat16:
        return partial(linear, weight=weight, bias=bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.bfloat16(), packed, bias, "none", [], "")


class Linear(nn.Linear):
    _held: Product | None = None

    def hold_weights(self) -> None:
        if self.weight.dtype == torch.bfloat16:
            self._held = multiplier(
                self.weight.detach(), ACTING_ROWS, self.bias.detach().bfloat16()
            )

    def forward(self, x: Tensor) -> Tensor:
        return self._held(x) if self._held else super().forward(x)
