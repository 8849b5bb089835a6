"""Causal attention over a bounded cache of the latest inputs."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...config.network import NetworkSettings
from ...config.values import count
from ...types import Spaces
from .base import Core, Packing
from .stack import argument

BIAS_GAIN = 20  # on the bias of each lag, so that it moves as fast as a score can
BLOCK = 32  # steps that are attended from at once
UNSEEN = -1e4  # the score of a step that is out of reach


class Attention(Core):
    """Attention of each step to itself and the `cache` before it, with a bias for each lag.

    All heads share one key and one value of `size` numbers (Shazeer, 2019). The state is those
    of the cached steps, oldest first, each with a 1 that tells it from the time before the episode.
    """

    needs_fp32 = needs_block = True

    def __init__(
        self,
        spaces: Spaces,
        settings: NetworkSettings,
        cache: int = 128,
        heads: int = 2,
        size: int = 16,
    ) -> None:
        width = settings.hidden_size
        self._cache = argument("cache", cache, count(1, 4096))
        self._heads = argument("heads", heads, count(1, 64))
        self._size = size = argument("size", size, count(1, 1024))
        super().__init__(self._cache * (2 * size + 1), width)
        self.query, self.entry = nn.Linear(width, self._heads * size), nn.Linear(width, 2 * size)
        self.lag_bias = nn.Parameter(torch.zeros(self._heads, self._cache + 1))
        self.output = nn.Linear(self._heads * size, width)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        steps, inputs = len(inputs), inputs.transpose(0, 1)
        fresh = pad(self.entry(inputs), (0, 1), value=1)
        entries = torch.cat([state.unflatten(1, (self._cache, -1)), fresh], 1)
        cached = entries[:, : self._cache, -1].sum(1, keepdim=True)
        age = cached + torch.arange(steps, device=inputs.device)
        outputs = self._attend(inputs, entries[..., :-1], age)
        return outputs.transpose(0, 1), entries[:, steps:].flatten(1)

    def packed(
        self, inputs: Tensor, prev_action: Tensor, state: Tensor, packing: Packing
    ) -> Tensor:
        if len(packing.resumes):
            return super().packed(inputs, prev_action, state, packing)
        entries = pad(self.entry(inputs), (0, 0, min(self._cache, len(packing.rows)), 0))
        return self._attend(inputs[None], entries[None], packing.age[None])[0]

    def _attend(self, inputs: Tensor, entries: Tensor, age: Tensor) -> Tensor:
        """The outputs of inputs [B, T, H], which look back by at most their age [B, T].

        The entries [B, R + T, 2 D] begin R steps earlier. A block of steps reads only those within
        its reach, so the work is linear in T.
        """
        steps, reach = inputs.shape[1], entries.shape[1] - inputs.shape[1]
        queries = self.query(inputs) / math.sqrt(self._size)
        block = min(steps, BLOCK)
        if surplus := -steps % block:
            queries, entries = (pad(rows, (0, 0, 0, surplus)) for rows in (queries, entries))
            age = pad(age, (0, surplus))
        near = entries.unfold(1, reach + block, block).mT if steps > block else entries[:, None]
        keys, values = near.split(self._size, -1)
        places = torch.arange(reach + block, device=inputs.device)
        lags = places[reach:, None] - places  # [K, R + K], for blocks of K steps
        reached = lags.clamp(0, reach)
        bias = BIAS_GAIN * self.lag_bias.index_select(1, reached.flatten()).unflatten(1, lags.shape)
        seen = (lags == reached) & (lags <= age.unflatten(1, (-1, block))[..., None])
        by_head = queries.unflatten(1, (-1, block)).unflatten(-1, (self._heads, -1)).transpose(2, 3)
        scores = (by_head.flatten(2, 3) @ keys.mT).unflatten(2, (self._heads, -1))
        scores = (scores + bias).add_(torch.where(seen, 0, UNSEEN)[:, :, None])
        read = (scores.softmax(-1).flatten(2, 3) @ values).unflatten(2, (self._heads, -1))
        return self.output(read.transpose(2, 3).flatten(3).flatten(1, 2)[:, :steps])  # type: ignore[no-any-return]
