"""The raw score of a policy."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from ..common.log import format_score, log
from ..common.types import NO_ACTION, AgentInput
from .agent import Agent
from .environments.flicker import FlickeringEnv

RESAMPLES = 2000
ENDLESS_SECONDS = 60  # in which no episode has ended
# So that a slow machine does not cut an episode that is merely long, one gets these seconds
# until it has lasted these steps.
PATIENT_SECONDS, PATIENT_STEPS = 300, 50_000
NOTICE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Evaluation:
    """A policy's scores, and the conditions under which it played."""

    returns: list[float]
    lengths: list[int]
    return_mean: float
    return_interval: tuple[float, float] | None  # 95%, of the mean; None for a single episode
    flicker: float
    epsilon: float
    env_steps: int  # this and the next: that the policy was trained for
    updates: int
    episodes_cut: int  # by evaluation, before the environment ended them
    score_kept: float | None = None  # the share of a positive score without flicker, if known
    return_mean_with_memory: float | None = None  # if the scores above are with memory wiped

    def __str__(self) -> str:
        interval = self.return_interval
        spread = f" (95% interval {' to '.join(map(format_score, interval))})" if interval else ""
        kept = "" if self.score_kept is None else f" ({self.score_kept:.0%} of the score kept)"
        remarks, plural = "", "s" * (len(self.returns) > 1)
        if not self.updates:
            remarks += " and no update, so it has learned nothing"
        if (whole := self.return_mean_with_memory) is not None:
            remarks += (
                f", with its memory wiped at every step; it scores {format_score(whole)} with it"
            )
        if self.episodes_cut:
            remarks += f"; {self.episodes_cut} had to be cut, at {max(self.lengths):,} steps"
        score = format_score(self.return_mean)
        return (
            f"score {score}{spread} over {len(self.returns)} episode{plural}, "
            f"flicker {self.flicker:g}{kept}, epsilon {self.epsilon:g}, "
            f"after {self.env_steps:,} steps{remarks}"
        )


@dataclass(slots=True)
class Episodes:
    """The episodes that an evaluation has played."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    terminated: list[bool] = field(default_factory=list)
    abandoned: int = 0  # of them


def forgetful(inputs: AgentInput) -> AgentInput:
    """The inputs as if each began an episode, with no state, previous action or reward."""
    none = np.full_like(inputs.prev_action, NO_ACTION)
    return replace(inputs, prev_action=none, prev_reward=np.zeros_like(inputs.prev_reward))


def _seems_endless(seconds: float, steps: int, least_steps: float) -> bool:
    patience = ENDLESS_SECONDS if steps > PATIENT_STEPS else PATIENT_SECONDS
    return seconds > patience and steps > least_steps


def play_episodes(
    envs: FlickeringEnv,
    agent: Agent,
    episodes: int,
    epsilon: float,
    rng: np.random.Generator,
    wipe_memory: bool = False,
    endless_after: float = np.inf,
) -> Episodes:
    """Plays a quota of episodes in each environment, as the first to end are the short ones.

    Play is abandoned if none has ended for a long time, and for `endless_after` steps.
    """
    owed = np.bincount(np.arange(episodes) % envs.count, minlength=envs.count)
    played, ended_at = Episodes(), (told_at := time.monotonic())
    while owed.any():
        envs.inputs.obs[owed == 0] = 0  # these no longer count, and a blank frame costs nothing
        inputs = forgetful(envs.inputs) if wipe_memory else envs.inputs
        finished, now = envs.step(agent.choose(inputs, epsilon, rng).actions), time.monotonic()
        if finished and (counted := owed[finished.envs] > 0).any():
            owed[finished.envs[counted]] -= 1
            played.returns += finished.returns[counted].tolist()
            played.lengths += finished.lengths[counted].tolist()
            played.terminated += finished.terminated[counted].tolist()
            ended_at = now
        elif _seems_endless(now - ended_at, envs.lengths[owed > 0].min(), endless_after):
            played.returns += envs.returns[owed > 0].tolist()
            played.lengths += envs.lengths[owed > 0].tolist()
            played.abandoned = int(np.count_nonzero(owed))
            break
        if now - told_at > NOTICE_SECONDS:
            told_at, longest = now, envs.lengths[owed > 0].max(initial=0)
            log(f"{len(played.returns)} of {episodes} have ended; one is at step {longest:,}.")
    return played


def bootstrap_interval(scores: list[float], rng: np.random.Generator) -> tuple[float, float] | None:
    if len(scores) < 2:
        return None
    sample = np.array(scores)
    means = [rng.choice(sample, len(sample)).mean() for _ in range(RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
