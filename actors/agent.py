"""A network that acts in several environments at once and remembers each of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.networks.accelerated import accelerate
from ..common.networks.network import Network
from ..common.networks.one_step import OneStep
from ..common.networks.weights import assign, cast_for_inference
from ..common.types import ILLEGAL, AgentInput, Array
from .exploration import epsilon_greedy, with_gumbel_noise


class Choice(NamedTuple):
    """The actions of N environments, and the values that they were chosen by."""

    actions: Array  # [N]
    q: Array  # [N, A], or [N × P, A] with a head for each of P parts


class Agent:
    """A network with the recurrent states of N environments."""

    def __init__(self, network: Network, count: int) -> None:
        cast_for_inference(network)
        self._step, self._samples = OneStep(accelerate(network)), network.head.is_policy
        self._memory, self._parts = self._step.empty_memory(count), network.actions
        self.policies = np.full(count, network.policy)  # the one that each environment follows

    @property
    def state(self) -> Array:
        """The core's state [N, S] after the latest row."""
        return self._memory.core.numpy()

    def load(self, weights: Mapping[str, Tensor]) -> None:
        assign(self._step.network, weights)
        self._step.refresh()

    @torch.inference_mode()
    def preprocess(self, inputs: AgentInput) -> AgentInput:
        """The inputs as replay holds them."""
        return replace(inputs, obs=self._step.preprocess(torch.from_numpy(inputs.obs)).numpy())

    @torch.inference_mode()
    def q_values(self, inputs: AgentInput) -> tuple[Array, Array]:
        """Takes in a preprocessed row, and gives its values [N × P, A] and the state before it."""
        frames, action, reward = map(
            torch.from_numpy, (inputs.obs, inputs.prev_action, inputs.prev_reward)
        )
        q, before, self._memory = self._step.advance(frames, action, reward, self._memory)
        values = q.numpy()[np.arange(len(q)), self.policies].reshape(-1, q.shape[-1])
        if inputs.action_mask is not None:
            values = np.where(inputs.action_mask, values, ILLEGAL)
        return values, before.numpy()

    def choose(self, inputs: AgentInput, epsilon: float, rng: np.random.Generator) -> Choice:
        """Takes in a row as the environment gave it, and acts as the trained policy does."""
        q, _ = self.q_values(self.preprocess(inputs))
        preferences = with_gumbel_noise(q, rng) if self._samples else q
        choices = epsilon_greedy(preferences, epsilon, rng, self.by_parts(inputs).action_mask)
        return Choice(self.joined(choices), q)

    def by_parts(self, inputs: AgentInput) -> AgentInput:
        """The inputs with a row for each part of each environment's action, as the values have."""
        if (parts := self._parts).count == 1:
            return inputs
        obs, reward = (rows.repeat(parts.count, 0) for rows in (inputs.obs, inputs.prev_reward))
        choices = parts.split(torch.from_numpy(inputs.prev_action)).flatten().numpy()
        return AgentInput(
            obs, choices, reward, np.tile(parts.exists().numpy(), (len(inputs.obs), 1))
        )

    def joined(self, choices: Array) -> Array:
        """The actions [N] that choices [N × P] make up."""
        return self._parts.join(torch.from_numpy(choices)).numpy()
