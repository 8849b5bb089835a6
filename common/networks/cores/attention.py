"""Causal attention over a bounded cache of the latest inputs."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...config.network import NetworkSettings
from ...config.values import count
from ...types import Spaces
from .base import Core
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
        queries = self.query(inputs).unflatten(-1, (self._heads, -1)) / math.sqrt(self._size)
        # A block of steps reads only the entries within its reach, so the work is linear in T.
        block = min(steps, BLOCK)
        if surplus := -steps % block:
            queries = pad(queries, (0, 0, 0, 0, 0, surplus))
        reach = entries[:, None]
        if steps > block:
            reach = pad(entries, (0, 0, 0, surplus)).unfold(1, self._cache + block, block).mT
        read = self._read(queries.unflatten(1, (-1, block)), reach).flatten(1, 2)[:, :steps]
        return self.output(read).transpose(0, 1), entries[:, steps:].flatten(1)

    def _read(self, queries: Tensor, entries: Tensor) -> Tensor:
        """For blocks of K steps. ([…, K, heads, D], […, cache + K, 2 D + 1]) -> […, K, heads D]."""
        keys, values, filled = entries.split([self._size, self._size, 1], -1)
        places = torch.arange(entries.shape[2], device=entries.device)
        lags = places[self._cache :, None] - places
        reached = lags.clamp(0, self._cache)
        bias = BIAS_GAIN * self.lag_bias.index_select(1, reached.flatten()).unflatten(1, lags.shape)
        bias = torch.where(lags == reached, bias, UNSEEN).transpose(0, 1).flatten(0, 1)
        scores = (queries.flatten(2, 3) @ keys.mT).add_(bias)
        scores += UNSEEN * (1 - filled.mT.detach())
        read: Tensor = (scores.softmax(-1) @ values).unflatten(2, (-1, self._heads))
        return read.flatten(3)
