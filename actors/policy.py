"""A trained network for use in the caller's own environments."""

import warnings
from typing import Any

import numpy as np
import torch

from ..common.errors import DrqnError
from ..common.networks.network import Network
from ..common.networks.one_step import OneStep
from ..common.records import ILLEGAL, NO_ACTION, Array
from ..common.seeds import Purpose, stream
from .environments.actions import MASK, env_actions, legal_actions, mask_within
from .environments.observations import ObservationReader
from .exploration import with_gumbel_noise

State = tuple[Array, Array]  # memory [N, S] and the previous actions [N]


class Policy:
    """`act` follows one environment and remembers its episode; `predict` remembers nothing."""

    def __init__(self, network: Network) -> None:
        self._spaces, self._settings = network.spaces, network.settings
        self.read = ObservationReader(network.spaces)  # to the array that the network takes
        self._step = OneStep(network)
        self._rng = stream(network.settings.seed, Purpose.EVALUATION)
        self._state: State | None = None

    def reset(self) -> None:
        """Call it when a new episode begins."""
        self._state = None

    def act(self, obs: Any, reward: float = 0.0, action_mask: Any = None) -> Any:
        """Greedy, unless it was trained on-policy: then it samples.

        `reward` is the last step's, and 0.0 after a reset.
        """
        greedy = not self._settings.on_policy
        action, self._state = self.predict(obs, self._state, None, greedy, action_mask, reward)
        return action if self._spaces.joint else int(action)

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
        reward: Any = None,
    ) -> tuple[Array, State]:
        """Actions and the next state, for one observation or a batch, as in Stable-Baselines3."""
        batch = self.read.batch(observation)
        obs = self.read(observation)[None] if batch is None else batch
        count = len(obs)
        fresh = np.zeros((count, self._step.state_size), np.float32), np.full(count, NO_ACTION)
        memory, previous = fresh if state is None else state
        if memory.shape != fresh[0].shape:
            raise DrqnError(f"The state is not this policy's for {count} observations.")
        if episode_start is not None:
            previous = np.where(np.ravel(episode_start), NO_ACTION, previous)
        with torch.inference_mode():
            inputs = obs, previous, self._rewards(reward, count), memory
            q, memory = (part.numpy() for part in self._step(*map(torch.from_numpy, inputs)))
        if action_masks is None and self._settings.action_masks:
            action_masks = mask_within(observation)
        q = self._masked(q, action_masks, single=batch is None)
        if self._settings.on_policy and not deterministic:
            q = with_gumbel_noise(q, self._rng)
        choices = q.argmax(axis=1)
        actions = env_actions(self._spaces, choices)
        return actions[0] if batch is None else actions, (memory, choices)

    def _rewards(self, reward: Any, count: int) -> Array:
        settings = self._settings
        if reward is None and settings.uses("core_inputs") and "reward" in settings.core_inputs:
            message = "This policy was trained to see the last reward; pass it as `reward`."
            warnings.warn(message, stacklevel=3)
        return np.full(count, 0 if reward is None else reward, np.float32)

    def _masked(self, q: Array, masks: Any, single: bool) -> Array:
        if masks is None:
            if self._settings.action_masks:
                raise DrqnError(f"This policy was trained with masks, so pass it the {MASK}.")
            return q
        legal = [legal_actions(self._spaces, mask) for mask in ([masks] if single else masks)]
        return np.where(legal, q, ILLEGAL)
