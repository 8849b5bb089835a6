"""ε-greedy action choice, and the schedules of ε."""

from collections.abc import Callable

import numpy as np

from ..common.records import Array
from ..common.settings import Settings


def epsilon_greedy(q: Array, epsilon: Array | float, rng: np.random.Generator) -> Array:
    """[N, A] -> [N]."""
    count, actions = q.shape
    explores = rng.random(count) < epsilon
    return np.where(explores, rng.integers(actions, size=count), q.argmax(axis=1))


def linear(settings: Settings, actor: int, env_steps: int) -> Array:
    progress = min(1.0, env_steps / settings.epsilon_steps)
    return np.full(settings.envs_per_actor, 1 + progress * (settings.epsilon_end - 1))


def ladder(settings: Settings, actor: int, env_steps: int) -> Array:
    """Ape-X's ladder with a rung for each environment, so that even one actor spans all of it."""
    rungs = np.arange(actor, settings.num_envs, settings.num_actors)
    return np.asarray(0.4 ** (1 + 7 * rungs / max(1, settings.num_envs - 1)))


SCHEDULES: dict[str, Callable[[Settings, int, int], Array]] = {"linear": linear, "ladder": ladder}
