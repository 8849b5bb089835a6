"""A trained network for use in the caller's own environments."""

from typing import Any

import numpy as np
import torch

from ..common.errors import DrqnError
from ..common.networks.accelerated import accelerate
from ..common.networks.network import Network
from ..common.networks.one_step import OneStep
from ..common.seeds import Purpose, stream
from ..common.types import ILLEGAL, NO_ACTION, Array
from .environments.actions import MASK, ActionWriter, legal_actions, mask_within
from .environments.observations import ObservationReader
from .exploration import with_gumbel_noise

State = tuple[Array, Array]  # memory [N, S] and the previous actions [N]


class Policy:
    """A trained policy. `act` follows one environment's episode; `predict` remembers nothing."""

    def __init__(self, network: Network) -> None:
        self._spaces, self._settings = network.spaces, network.settings
        self.read = ObservationReader(network.spaces)  # to the array that the network takes
        self._write, self._parts = ActionWriter(network.spaces), network.actions
        self._step = OneStep(accelerate(network))
        self._rng = stream(network.settings.seed, Purpose.EVALUATION)
        self._state: State | None = None
        self._sees_reward = (
            "reward" in network.settings.core_inputs and network.settings.core != "none"
        )

    def reset(self) -> None:
        """Forgets the episode. Call it when a new one begins."""
        self._state = None

    def act(self, obs: Any, reward: float | None = None, action_mask: Any = ...) -> Any:
        """The next action, which is greedy, or sampled if the policy was trained on-policy.

        `reward` is the last step's, if the policy was trained to see it. A mask of None allows
        every action.
        """
        masks = self._masks(obs, None) if action_mask is ... else action_mask
        masks = mask_within(obs) if masks is None and self._settings.action_masks else masks
        actions, self._state = self._choose(
            self.read(obs)[None], self._state, reward, None if masks is None else [masks], False
        )
        return np.asarray(actions[0]) if self._spaces.joint else int(actions[0])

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
        masks = self._masks(observation, action_masks)
        if state is not None and episode_start is not None:
            state = state[0], np.where(np.ravel(episode_start), NO_ACTION, state[1])
        if (batch := self.read.batch(observation)) is not None:
            return self._choose(batch, state, reward, masks, deterministic)
        obs, masks = self.read(observation)[None], None if masks is None else [masks]
        actions, state = self._choose(obs, state, reward, masks, deterministic)
        return actions[0], state

    def _masks(self, obs: Any, given: Any) -> Any:
        if given is None and self._settings.action_masks and (given := mask_within(obs)) is None:
            raise DrqnError(f"This policy was trained with masks, so pass it the {MASK}.")
        return given

    @torch.inference_mode()
    def _choose(
        self, obs: Array, state: State | None, reward: Any, masks: Any, deterministic: bool
    ) -> tuple[Array, State]:
        shape = len(obs), self._step.state_size
        memory, previous = state or (np.zeros(shape, np.float32), np.full(len(obs), NO_ACTION))
        if memory.shape != shape:
            raise DrqnError(f"The state is not this policy's for {len(obs)} observations.")
        if reward is None and self._sees_reward and (previous != NO_ACTION).any():
            raise DrqnError("This policy was trained to see the last reward; pass it as `reward`.")
        rewards = np.full(len(obs), 0 if reward is None else reward, np.float32)
        inputs = map(torch.from_numpy, (obs, previous, rewards, memory))
        q, memory = (part.numpy() for part in self._step(*inputs))
        if masks is not None:
            if self._parts.count > 1:
                raise DrqnError("This policy has a head for each part of an action, and no masks.")
            action_mask = [
                legal_actions(self._spaces, mask, self._settings.mask_layout) for mask in masks
            ]
            q = np.where(action_mask, q, ILLEGAL)
        if self._step.network.head.is_policy and not deterministic:
            q = with_gumbel_noise(q, self._rng)
        choices = self._parts.join(torch.from_numpy(q.argmax(axis=1))).numpy()
        return self._write(choices), (memory, choices)
