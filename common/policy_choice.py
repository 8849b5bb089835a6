"""The choice among a network's policies, by the scores of those that have played."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from .config.settings import Settings
from .types import Array, Score

# Scores count as recent within this share of all episodes, and within these numbers of them.
RECENT_SHARE, FEWEST_RECENT, MOST_RECENT = 0.15, 40, 600
FEWEST_EPISODES = 3  # of a policy, before it is compared
# Standard errors by which another policy must beat the best to take its place. One with longer
# episodes needs more, since a mistake then costs more steps.
LEAST_MARGIN, MOST_MARGIN = 1.0, 3.0


class PolicyChooser:
    """The recent scores of a run's policies, and the best of them, which at first is --gamma's."""

    def __init__(self, settings: Settings, best: int = 0) -> None:
        self._policies, self.best, self._episodes = settings.policies, best, 0
        self._players = [
            place
            for place, policy in enumerate(self._policies)
            if settings.choose_gamma or policy.gamma == settings.gamma
        ]
        self._recent: deque[tuple[int, float]] = deque(maxlen=MOST_RECENT)
        self._lengths: dict[int, float] = {}  # a moving average for each policy that has played

    def record(self, scores: Sequence[Score]) -> None:
        if len(self._players) == 1 or not scores:
            return
        for value, length, place in scores:
            self._recent.append((place, value))
            self._lengths[place] = 0.9 * self._lengths.get(place, length) + 0.1 * length
        self._episodes += len(scores)
        recent = max(FEWEST_RECENT, round(RECENT_SHARE * self._episodes))
        players, values = np.array(self._recent)[-recent:].T
        if len(held := values[players == self.best]) >= FEWEST_EPISODES:
            margins = (LEAST_MARGIN * np.sqrt(self._stretches())).clip(max=MOST_MARGIN)
            leads = {
                place: _lead(values[players == place], held, margin)
                for place, margin in zip(self._players, margins, strict=True)
            }
            if max(leads.values()) > 0:
                self.best = max(leads, key=leads.__getitem__)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """The policies that play some new episodes. Half go to the best, and half to any.

        One with longer episodes than the best gets fewer, or its dithering would fill replay.
        """
        if len(self._players) == 1:
            return np.zeros(count, np.int64)
        shares = 1 / self._stretches()
        shares[self._players.index(self.best)] += len(self._players)
        places = (shares.cumsum() / shares.sum()).searchsorted(rng.random(count))
        return np.asarray(np.take(self._players, places, mode="clip"))

    def metrics(self) -> dict[str, float]:
        gamma, remembers = self._policies[self.best]
        return {"gamma": gamma, "remembers": int(remembers)} if len(self._players) > 1 else {}

    def _stretches(self) -> Array:
        """How many times as long each player's episodes are as the best's, and at least 1."""
        usual = self._lengths.get(self.best, math.inf)
        return np.array([max(1, self._lengths.get(place, 0) / usual) for place in self._players])


def _lead(scores: Array, others: Array, margin: float) -> float:
    """By how much the first mean is surely above the second."""
    if len(scores) < FEWEST_EPISODES:
        return 0.0
    variance = max(scores.var(ddof=1), others.var(ddof=1))  # a few may be alike by chance
    error = np.sqrt(variance / len(scores) + variance / len(others))
    return float(scores.mean() - others.mean() - margin * error)
