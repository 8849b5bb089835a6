"""How actors choose actions: ε-greedy with a schedule of ε, or by sampling a policy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.config.settings import Settings
from ..common.types import NO_ACTION, Array


def epsilon_greedy(
    q: Array, epsilon: Array | float, rng: np.random.Generator, action_mask: Array | None = None
) -> Array:
    """[N, A] -> [N]. The values of illegal actions must be the lowest already."""
    explores = rng.random(len(q)) < epsilon
    return np.where(
        explores, random_actions(len(q), q.shape[1], rng, action_mask), q.argmax(axis=1)
    )


def random_actions(
    count: int, actions: int, rng: np.random.Generator, action_mask: Array | None
) -> Array:
    if action_mask is None:
        return rng.integers(actions, size=count)
    return np.asarray((action_mask + rng.random(action_mask.shape)).argmax(axis=1))


class HeldNoise:
    """ε-greedy in which a random action lasts from 1 to `longest` steps, or to the episode's end.

    ε is still the share of steps that are random.
    """

    def __init__(self, count: int, longest: int, rng: np.random.Generator) -> None:
        self._longest, self._rng = longest, rng
        self._left = np.zeros(count, np.int64)

    def choose(
        self, q: Array, epsilon: Array, prev_action: Array, action_mask: Array | None = None
    ) -> Array:
        if self._longest == 1:
            return epsilon_greedy(q, epsilon, self._rng, action_mask)
        count, mean_length = len(q), (1 + self._longest) / 2
        holds = (self._left > 0) & (prev_action != NO_ACTION)
        if action_mask is not None:
            holds &= action_mask[np.arange(count), prev_action]
        begins = self._rng.random(count) < epsilon / (epsilon + (1 - epsilon) * mean_length)
        drawn = begins * self._rng.integers(self._longest, size=count)
        self._left = np.where(holds, self._left - 1, drawn)
        return np.where(holds, prev_action, epsilon_greedy(q, begins, self._rng, action_mask))


def with_gumbel_noise(logits: Array, rng: np.random.Generator) -> Array:
    """The largest of these is a draw from the softmax."""
    return logits + rng.gumbel(size=logits.shape)


def sample_softmax(logits: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """[N, A] -> actions [N] and their log-probabilities [N]."""
    actions = with_gumbel_noise(logits, rng).argmax(axis=1)
    return actions, logits[np.arange(len(logits)), actions] - np.logaddexp.reduce(logits, axis=1)


class RunClock(NamedTuple):
    """How far the whole run has come."""

    env_steps: int
    episodes: int  # finished


def linear(settings: Settings, actor: int, now: RunClock) -> Array:
    progress = min(1.0, now.env_steps / settings.epsilon_steps)
    return np.full(len(settings.envs_of(actor)), 1 + progress * (settings.epsilon_end - 1))


def ladder(settings: Settings, actor: int, now: RunClock) -> Array:
    """Ape-X's ladder with a rung for each environment, so that even one actor spans all of it."""
    rungs = np.array(settings.envs_of(actor))
    return np.asarray(0.4 ** (1 + 7 * rungs / max(1, settings.num_envs - 1)))


def sqrt_geometric(settings: Settings, actor: int, now: RunClock) -> Array:
    episode = now.episodes + 1
    epsilon = episode**-0.5 if episode < 100 else 0.1 * 0.9 ** (episode - 99)
    return np.full(len(settings.envs_of(actor)), epsilon)


SCHEDULES: dict[str, Callable[[Settings, int, RunClock], Array]] = {
    "linear": linear,
    "ladder": ladder,
    "sqrt-geometric": sqrt_geometric,
}
