"""Looking up the rows of a table, with a gradient that is quick and accurate on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def rounded_up(rows: int) -> int:
    """By an eighth at most. Each new size of table costs a set of kernels."""
    return rows + -rows % (1 << max(0, rows.bit_length() - 4))


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(*index.shape[:-1], -1)


class _Gather(torch.autograd.Function):
    """torch's own backward pass would add up a row's gradients one by one, in bf16."""

    @staticmethod
    def forward(context: Any, table: Tensor, index: Tensor) -> Tensor:
        context.index, context.rows = index.numpy().ravel(), len(table)
        return _look_up(table, index)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        index, (gradient,) = context.index.astype(np.min_scalar_type(context.rows)), gradients
        uses = np.bincount(index, minlength=context.rows)
        order, starts = map(torch.from_numpy, (index.argsort(kind="stable"), uses.cumsum() - uses))
        return embedding_bag(order, gradient.reshape(len(index), -1), starts, mode="sum"), None


def gather(table: Tensor, index: Tensor) -> Tensor:
    """([U, C], [..., K]) -> [..., K × C]."""
    rows: Tensor = (_Gather.apply if table.is_cpu else _look_up)(table, index)
    return rows
