"""Muon (Jordan and others, 2024), which moves a matrix equally far in all its directions."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam

MOMENTUM = 0.9
STEP_SIZE = 0.2  # the typical change of a weight, in learning rates, which is about Adam's
SMALLEST_SIDE = 16  # of a matrix that it takes
POLYNOMIAL, ITERATIONS = (3.4445, -4.775, 2.0315), 5


def orthogonalized(matrices: Tensor) -> Tensor:
    """Wide matrices [N, rows, columns], with their singular values brought near 1.

    Newton-Schulz iteration applies an odd polynomial to them, and keeps the singular vectors.
    """
    a, b, c = POLYNOMIAL
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    gives_values = name.startswith("head.") and not name.startswith("head.hidden.")
    return weight.dim() == 2 and min(weight.shape) >= SMALLEST_SIDE and not gives_values


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


class Muon(Adam):
    """Orthogonalised Nesterov momentum for the hidden layers' matrices, and Adam for the rest.

    A weak signal, such as that of a cue which matters only beside another, is not drowned by
    strong ones. Torch's own Muon needs bf16, and reads the learning rate from the device.
    """

    def __init__(self, weights: Mapping[str, Tensor], **options: Any) -> None:
        super().__init__(weights.values(), **options)
        self._matrices = [w for name, w in weights.items() if _is_hidden_matrix(name, w)]

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        by_shape = defaultdict(list)
        for weight in self._matrices:
            if weight.grad is not None:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                ahead = weight.grad.lerp_(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
                by_shape[_wide(weight).shape].append((_wide(weight), _wide(ahead)))
                weight.grad = None  # so that Adam leaves it alone
        for (_, columns), pairs in by_shape.items():
            weights, directions = zip(*pairs, strict=True)
            size = self.param_groups[0]["lr"] * (STEP_SIZE * columns**0.5)
            changes = size * orthogonalized(torch.stack(directions))
            for weight, change in zip(weights, changes, strict=True):
                weight.sub_(change)
        super().step()
