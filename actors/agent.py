"""A network that acts in several environments at once and remembers each of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.networks.network import Network
from ..common.networks.one_step import OneStep
from ..common.types import ILLEGAL, AgentInput, Array
from .exploration import epsilon_greedy, with_gumbel_noise


class Choice(NamedTuple):
    actions: Array  # [N]
    q: Array  # [N, A]


class Agent:
    def __init__(self, network: Network, count: int) -> None:
        network.cast_for_acting()
        self._step, self._settings = OneStep(network), network.settings
        self._memory = self._step.empty_memory(count)

    @property
    def state(self) -> Array:
        """The core's, after the latest row. [N, S]."""
        return self._memory.core.numpy()

    def load(self, weights: Mapping[str, Tensor]) -> None:
        self._step.network.assign(weights)
        self._step.hold_weights()

    @torch.inference_mode()
    def preprocess(self, inputs: AgentInput) -> AgentInput:
        """A row as replay holds it."""
        return replace(inputs, obs=self._step.preprocess(torch.from_numpy(inputs.obs)).numpy())

    @torch.inference_mode()
    def q_values(self, inputs: AgentInput) -> tuple[Array, Array]:
        """Take in one perceived row. Returns its Q-values [N, A] and the state before it [N, S]."""
        frames, action, reward = map(
            torch.from_numpy, (inputs.obs, inputs.prev_action, inputs.prev_reward)
        )
        q, before, self._memory = self._step.advance(frames, action, reward, self._memory)
        values = q.numpy()
        if inputs.action_mask is not None:
            values = np.where(inputs.action_mask, values, ILLEGAL)
        return values, before.numpy()

    def choose(self, inputs: AgentInput, epsilon: float, rng: np.random.Generator) -> Choice:
        """Take in one row as the environment gave it, and act as the trained policy does."""
        q, _ = self.q_values(self.preprocess(inputs))
        preferences = with_gumbel_noise(q, rng) if self._settings.on_policy else q
        return Choice(epsilon_greedy(preferences, epsilon, rng, inputs.action_mask), q)
