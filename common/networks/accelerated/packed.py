"""Layers whose weights are laid out once for oneDNN, which otherwise does so at every call.

That halves the time of a product with few rows. It serves bf16 on the CPU, without gradients.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

Product = Callable[[Tensor], Tensor]

ACTING_ROWS = 16  # for which held weights are laid out; they serve any number


def _packed(weight: Tensor, rows: int, bias: Tensor | None) -> Product:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.bfloat16(), packed, bias, "none", [], "")


@cache
def can_pack() -> bool:
    """The operators are private to torch, so a small product must come out right."""
    x = torch.arange(4, dtype=torch.bfloat16).view(2, 2)
    try:
        return torch.equal(_packed(x, 2, x[1])(x), linear(x, x, x[1]))
    except (AttributeError, RuntimeError, TypeError):
        return False


def multiplier(weight: Tensor, rows: int, bias: Tensor | None = None) -> Product:
    """x [rows, I] -> x @ weight.T + bias."""
    if weight.dtype == torch.bfloat16 and can_pack():
        return _packed(weight, rows, bias)
    return lambda x: linear(x.to(weight.dtype), weight, bias)


class Linear(nn.Linear):
    _held: Product | None = None

    def hold_weights(self) -> None:
        if self.weight.dtype == torch.bfloat16:
            self._held = multiplier(
                self.weight.detach(), ACTING_ROWS, self.bias.detach().bfloat16()
            )

    def forward(self, x: Tensor) -> Tensor:
        return self._held(x) if self._held else super().forward(x)
