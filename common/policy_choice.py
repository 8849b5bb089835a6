"""The choice among a network's policies, by the scores of those that have played."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from .config.settings import Settings
from .types import Array, Score

# Scores count as recent within this share of all episodes, and within these numbers of them.
RECENT_SHARE, FEWEST_RECENT, MOST_RECENT = 0.15, 40, 600
FEWEST_EPISODES = 3  # of a policy, before it is compared
MARGIN = 1.0  # standard errors by which another policy must beat the best to take its place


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

    def record(self, scores: Iterable[Score]) -> None:
        fresh = [(score.policy, score.value) for score in scores]
        if len(self._players) == 1 or not fresh:
            return
        self._recent += fresh
        self._episodes += len(fresh)
        recent = max(FEWEST_RECENT, round(RECENT_SHARE * self._episodes))
        players, values = np.array(self._recent)[-recent:].T
        if len(held := values[players == self.best]) >= FEWEST_EPISODES:
            leads = {place: _lead(values[players == place], held) for place in self._players}
            if max(leads.values()) > 0:
                self.best = max(leads, key=leads.__getitem__)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """The policies that play some new episodes. Half go to the best, and half to any."""
        if len(self._players) == 1:
            return np.zeros(count, np.int64)
        return np.where(rng.random(count) < 0.5, self.best, rng.choice(self._players, count))

    def metrics(self) -> dict[str, float]:
        gamma, remembers = self._policies[self.best]
        return {"gamma": gamma, "remembers": int(remembers)} if len(self._players) > 1 else {}


def _lead(scores: Array, others: Array) -> float:
    """By how much the first mean is surely above the second."""
    if len(scores) < FEWEST_EPISODES:
        return 0.0
    variance = max(scores.var(ddof=1), others.var(ddof=1))  # a few may be alike by chance
    error = np.sqrt(variance / len(scores) + variance / len(others))
    return float(scores.mean() - others.mean() - MARGIN * error)
