"""Action selectors: ε-greedy with a schedule of ε, and sampling from a policy."""

import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..common.config.learning import ActingSettings
from ..common.types import NO_ACTION, AgentInput, Array


def epsilon_greedy(
    q: Array, epsilon: Array | float, rng: np.random.Generator, mask: Array | None = None
) -> Array:
    """The best actions [N] by values [N, A], or random legal ones with probability ε."""
    explores = rng.random(len(q)) < epsilon
    return np.where(explores, random_actions(len(q), q.shape[1], rng, mask), q.argmax(axis=1))


def random_actions(count: int, actions: int, rng: np.random.Generator, mask: Array | None) -> Array:
    if mask is None:
        return rng.integers(actions, size=count)
    return np.asarray((mask + rng.random(mask.shape)).argmax(axis=1))


def with_gumbel_noise(logits: Array, rng: np.random.Generator) -> Array:
    """Noisy logits, of which the largest is a draw from the softmax."""
    return logits + rng.gumbel(size=logits.shape)


class Selection(NamedTuple):
    """The actions of N environments, and the extra fields that replay holds of each."""

    actions: Array
    extras: dict[str, Array]


class Selector:
    """An actor's way of choosing actions, by values [N, A] in the network's own scale."""

    epsilon: Array | None = None  # one number or [N], if it has one to report

    def __init__(
        self, settings: ActingSettings, env_ids: Iterable[int], rng: np.random.Generator
    ) -> None:
        self.settings, self.env_ids, self.rng = settings, np.fromiter(env_ids, int), rng
        self.scored = np.ones(len(self.env_ids), bool)  # whose episodes count in the actors' score

    def follow(self, env_steps: int, episodes: int) -> None:
        """Takes in the whole run's counts of steps and finished episodes, before each round."""

    def __call__(self, values: Array, inputs: AgentInput) -> Selection:
        raise NotImplementedError


class SoftmaxSelector(Selector):
    """Samples a policy from its logits, and records each action's log-probability."""

    def __call__(self, values: Array, inputs: AgentInput) -> Selection:
        actions = with_gumbel_noise(values, self.rng).argmax(axis=1)
        log_prob = values[np.arange(len(values)), actions] - np.logaddexp.reduce(values, axis=1)
        return Selection(actions, {"log_prob": log_prob})


class Rarity:
    """Counts of observations, by a hash of each."""

    CELLS = 65_521  # a prime

    def __init__(self) -> None:
        self._counts, self._total, self._distinct = np.zeros(self.CELLS, np.int64), 0, 0

    def __call__(self, obs: Array) -> Array:
        """Counts N observations, and gives the mean count over each one's. That is 1 on average."""
        cells = [zlib.crc32(row) % self.CELLS for row in obs]
        self._distinct += len({cell for cell in cells if not self._counts[cell]})
        self._total += len(cells)
        np.add.at(self._counts, cells, 1)
        return self._total / self._distinct / self._counts[cells]


class EpsilonGreedy(Selector):
    """ε-greedy, in which a random action is held for 1 to --hold-steps steps.

    ε is still the share of steps that are random. A subclass sets it in `follow`.
    """

    epsilon: Array
    _left: Array | int = 0  # steps for which each environment still holds its action

    @cached_property
    def _rarity(self) -> Rarity:
        return Rarity()

    def __call__(self, values: Array, inputs: AgentInput) -> Selection:
        epsilon, rng, mask = self.epsilon, self.rng, inputs.action_mask
        if self.settings.explore_rare:  # by odds, so that an ε of 1 stays 1
            raised = epsilon * self._rarity(inputs.obs)
            epsilon = raised / (raised + (1 - epsilon))
        if (longest := self.settings.hold_steps) == 1:
            return Selection(epsilon_greedy(values, epsilon, rng, mask), {})
        count, held = len(values), inputs.prev_action
        holds = (self._left > 0) & (held != NO_ACTION)
        if mask is not None:
            holds &= mask[np.arange(count), held]
        begins = rng.random(count) < epsilon / (epsilon + (1 - epsilon) * (1 + longest) / 2)
        self._left = np.where(holds, self._left - 1, begins * rng.integers(longest, size=count))
        return Selection(np.where(holds, held, epsilon_greedy(values, begins, rng, mask)), {})


class LinearEpsilon(EpsilonGreedy):
    """An ε that falls from 1 to --epsilon-end over --epsilon-steps."""

    def follow(self, env_steps: int, episodes: int) -> None:
        progress = min(1.0, env_steps / self.settings.epsilon_steps)
        self.epsilon = np.array(1 + progress * (self.settings.epsilon_end - 1))


def _rung(places: Array) -> Array:
    """The ε at places from 0, the top of the ladder, to 1."""
    return np.asarray(0.4 ** (1 + 7 * places))


class EpsilonLadder(EpsilonGreedy):
    """Ape-X's fixed values of ε, with one for each environment, so that one actor spans all."""

    def follow(self, env_steps: int, episodes: int) -> None:
        self.epsilon = _rung(self.env_ids / max(1, self.settings.num_envs - 1))


class FallingLadder(EpsilonGreedy):
    """An ε that falls from 1 over --epsilon-steps, until it meets each environment's rung.

    The top third of the ladder explores too much for its scores to say how good a policy is.
    """

    def __init__(
        self, settings: ActingSettings, env_ids: Iterable[int], rng: np.random.Generator
    ) -> None:
        super().__init__(settings, env_ids, rng)
        places = (self.env_ids + 0.5) / settings.num_envs
        self._rungs, self.scored = _rung(places), places > 1 / 3

    def follow(self, env_steps: int, episodes: int) -> None:
        self.epsilon = self._rungs.clip(min=1 - env_steps / self.settings.epsilon_steps)


class SqrtGeometricEpsilon(EpsilonGreedy):
    """An ε of 1/√n in the run's nth episode, which from the hundredth on falls geometrically."""

    def follow(self, env_steps: int, episodes: int) -> None:
        n = episodes + 1
        self.epsilon = np.array(n**-0.5 if n < 100 else 0.1 * 0.9 ** (n - 99))
