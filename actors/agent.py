"""A network that acts in several environments at once and remembers each of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.networks.network import Network
from ..common.records import ILLEGAL, NO_ACTION, Array, Percepts, not_blank
from .exploration import epsilon_greedy, with_gumbel_noise


class Choice(NamedTuple):
    actions: Array  # [N]
    q: Array  # [N, A]


class Agent:
    def __init__(self, network: Network, count: int) -> None:
        network.cast_for_acting()
        self._network, self._settings = network, network.settings
        self._stack: list[Tensor] = []  # prepared frames before the present one, oldest first
        self.state = np.zeros((count, network.core.state_size), np.float32)
        self.load({})

    @torch.inference_mode()
    def load(self, weights: Mapping[str, Tensor]) -> None:
        network = self._network
        network.assign(weights)
        network.hold_weights()
        self._blank = network.prepare(network.blank_frame())
        self._blank_embedding = network.embed(self._settings.frame_stack * [self._blank])

    def perceive(self, percepts: Percepts) -> Percepts:
        """A row as replay holds it. With --store-features, a blank frame's features are zero."""
        if not self._settings.store_features:
            return percepts
        obs, network, stored = percepts.obs, self._network, self._network.stored_spaces
        features = np.zeros((len(obs), *stored.obs_shape), stored.obs_dtype)
        if (visible := not_blank(obs)).any():
            with torch.inference_mode():
                seen = network.stored(torch.from_numpy(obs[visible]))
                features[visible] = seen.view(-1, *stored.obs_shape)
        return replace(percepts, obs=features)

    @torch.inference_mode()
    def q_values(self, percepts: Percepts) -> tuple[Array, Array]:
        """Take in one perceived row. Returns its Q-values [N, A] and the state before it [N, S]."""
        before, starting = self.state, percepts.prev_action == NO_ACTION
        before[starting] = 0
        if self._settings.frame_stack == 1:
            embedding = self._embed(percepts.obs)
        else:
            embedding = self._embed_stack(percepts.obs, torch.from_numpy(starting))
        q, after = self._network.unroll(
            embedding[None],
            torch.from_numpy(percepts.prev_action[None]),
            torch.from_numpy(percepts.prev_reward[None]),
            torch.from_numpy(before),
        )
        self.state = after.numpy()
        values = q.numpy()[0, :, : self._network.spaces.num_actions]
        if percepts.legal is not None:
            values = np.where(percepts.legal, values, ILLEGAL)
        return values, before

    def choose(self, percepts: Percepts, epsilon: float, rng: np.random.Generator) -> Choice:
        """Take in one row as the environment gave it, and act as the trained policy does."""
        q, _ = self.q_values(self.perceive(percepts))
        preferences = with_gumbel_noise(q, rng) if self._settings.on_policy else q
        return Choice(epsilon_greedy(preferences, epsilon, rng, percepts.legal), q)

    def _embed(self, obs: Array) -> Tensor:
        network, visible = self._network, not_blank(obs)
        if visible.all():
            return network.embed([network.prepare(torch.from_numpy(obs))])
        kinds = [self._blank_embedding]
        if visible.any():
            kinds.append(network.embed([network.prepare(torch.from_numpy(obs[visible]))]))
        return torch.cat(kinds).index_select(0, torch.from_numpy(visible.cumsum() * visible))

    def _embed_stack(self, obs: Array, starting: Tensor) -> Tensor:
        present = self._network.prepare(torch.from_numpy(obs.copy()))
        earlier = self._stack or [present.clone() for _ in range(self._settings.frame_stack - 1)]
        for layer in earlier:
            layer[starting] = self._blank
        self._stack = [*earlier[1:], present]
        return self._network.embed([*earlier, present])
