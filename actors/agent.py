"""A network that acts in several environments at once and remembers each of them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..common.networks.network import Network
from ..common.records import NO_ACTION, Array, Percepts, not_blank


class Agent:
    def __init__(self, network: Network, count: int) -> None:
        network.cast_for_acting()
        self._network = network
        self._blank = self._embed(network.blank_frame())
        self.state = np.zeros((count, network.core.state_size), np.float32)

    def load(self, weights: Mapping[str, Tensor]) -> None:
        self._network.assign(weights)
        self._blank = self._embed(self._network.blank_frame())

    @torch.inference_mode()
    def q_values(self, percepts: Percepts) -> tuple[Array, Array]:
        """Take in one row. Returns its Q-values [N, A] and the state from before it [N, S]."""
        before = self.state
        before[percepts.prev_action == NO_ACTION] = 0
        embedding = self._blank.repeat(len(before), 1)
        visible = np.flatnonzero(not_blank(percepts.obs))
        if len(visible):
            seen = self._embed(torch.from_numpy(percepts.obs[visible]))
            embedding.index_copy_(0, torch.from_numpy(visible), seen)
        q, after = self._network.unroll(
            embedding[None],
            torch.from_numpy(percepts.prev_action[None]),
            torch.from_numpy(percepts.prev_reward[None]),
            torch.from_numpy(before),
        )
        self.state = after.numpy()
        return q[0].numpy(), before

    @torch.inference_mode()
    def _embed(self, frames: Tensor) -> Tensor:
        return self._network.embed(self._network.prepare(frames))
