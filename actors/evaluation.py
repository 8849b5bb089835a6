"""The raw score of a policy."""

from dataclasses import dataclass, replace

import numpy as np

from ..common.records import NO_ACTION, Percepts
from .agent import Agent
from .environments.arena import Arena

RESAMPLES = 2000


@dataclass(frozen=True, slots=True)
class Evaluation:
    returns: list[float]
    lengths: list[int]
    return_mean: float
    return_interval: tuple[float, float] | None  # 95%, of the mean; None for a single episode
    flicker: float
    epsilon: float
    env_steps: int  # that the policy was trained for
    score_kept: float | None = None  # the share of a positive score without flicker, if known
    return_mean_with_memory: float | None = None  # if the scores above are with memory wiped

    def __str__(self) -> str:
        interval = self.return_interval
        spread = f" (95% interval {interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
        kept = "" if self.score_kept is None else f" ({self.score_kept:.0%} of the score kept)"
        wiped, plural = "", "s" * (len(self.returns) > 1)
        if (whole := self.return_mean_with_memory) is not None:
            wiped = f", with its memory wiped at every step; it scores {whole:.2f} with it"
        return (
            f"score {self.return_mean:.2f}{spread} over {len(self.returns)} episode{plural}, "
            f"flicker {self.flicker:g}{kept}, epsilon {self.epsilon:g}, "
            f"after {self.env_steps:,} steps{wiped}"
        )


def forgetful(percepts: Percepts) -> Percepts:
    """As if each row began an episode: no state, earlier frames, previous action or reward."""
    none = np.full_like(percepts.prev_action, NO_ACTION)
    return replace(percepts, prev_action=none, prev_reward=np.zeros_like(percepts.prev_reward))


def play_episodes(
    arena: Arena,
    agent: Agent,
    episodes: int,
    epsilon: float,
    rng: np.random.Generator,
    wipe_memory: bool = False,
) -> tuple[list[float], list[int]]:
    """Returns and lengths. Each environment has a quota: the first to finish are the short ones."""
    owed = np.bincount(np.arange(episodes) % arena.count, minlength=arena.count)
    returns: list[float] = []
    lengths: list[int] = []
    while owed.any():
        arena.percepts.obs[owed == 0] = 0  # these no longer count, and a blank frame costs nothing
        percepts = forgetful(arena.percepts) if wipe_memory else arena.percepts
        if endings := arena.step(agent.choose(percepts, epsilon, rng).actions):
            counted = owed[endings.envs] > 0
            owed[endings.envs[counted]] -= 1
            returns += endings.returns[counted].tolist()
            lengths += endings.lengths[counted].tolist()
    return returns, lengths


def bootstrap_interval(scores: list[float], rng: np.random.Generator) -> tuple[float, float] | None:
    if len(scores) < 2:
        return None
    sample = np.array(scores)
    means = [rng.choice(sample, len(sample)).mean() for _ in range(RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
