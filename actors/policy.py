"""A trained network for use in one environment of the caller's."""

from typing import Any

import numpy as np

from ..common.networks.network import Network
from ..common.records import NO_ACTION, Percepts
from ..common.seeds import Purpose, stream
from .agent import Agent
from .environments.observations import ObservationReader


class Policy:
    """Greedy, unless it was trained on-policy: then it samples.

    It remembers the episode so far: call `reset` when a new one begins.
    """

    def __init__(self, network: Network) -> None:
        self._agent = Agent(network, 1)
        self._rng = stream(network.settings.seed, Purpose.EVALUATION)
        self._read = ObservationReader(network.spaces)
        self._first_action = network.spaces.first_action
        self._prev_action = NO_ACTION

    def reset(self) -> None:
        self._prev_action = NO_ACTION

    def act(self, obs: Any, reward: float = 0.0) -> int:
        """`reward` is the last step's, and 0.0 after a reset."""
        percepts = Percepts(
            self._read(obs)[None], np.array([self._prev_action]), np.array([reward], np.float32)
        )
        self._prev_action = int(self._agent.preferences(percepts, self._rng).argmax())
        return self._prev_action + self._first_action
