"""The choice of the discount that a policy acts on, by the scores of those that have played."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from .config.settings import Settings
from .types import Array, Score

# Scores count as recent within this share of all episodes, and within these numbers of them.
RECENT_SHARE, FEWEST_RECENT, MOST_RECENT = 0.15, 40, 600
FEWEST_EPISODES = 3  # of a discount, before it is compared
MARGIN = 1.0  # standard errors by which another discount must beat --gamma


class DiscountChooser:
    """The recent scores of a run's discounts. The first is --gamma, which wins when in doubt."""

    def __init__(self, settings: Settings, best: int = 0) -> None:
        self.gammas = settings.gammas if settings.choose_gamma else settings.gammas[:1]
        self._count, self.best, self._episodes = len(self.gammas), best, 0
        self._recent: deque[tuple[int, float]] = deque(maxlen=MOST_RECENT)

    def record(self, scores: Iterable[Score]) -> None:
        fresh = [(score.discount, score.value) for score in scores]
        if self._count == 1 or not fresh:
            return
        self._recent += fresh
        self._episodes += len(fresh)
        recent = max(FEWEST_RECENT, round(RECENT_SHARE * self._episodes))
        players, values = np.array(self._recent)[-recent:].T
        groups = [values[players == discount] for discount in range(self._count)]
        if min(len(groups[0]), len(groups[self.best])) >= FEWEST_EPISODES:
            self.best = int(np.argmax([0, *(_lead(group, groups[0]) for group in groups[1:])]))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """The discounts that play some new episodes. Half go to the best, and half to any."""
        if self._count == 1:
            return np.zeros(count, np.int64)
        return np.where(rng.random(count) < 0.5, self.best, rng.integers(self._count, size=count))

    def metrics(self) -> dict[str, float]:
        return {"gamma": self.gammas[self.best]} if self._count > 1 else {}


def _lead(scores: Array, others: Array) -> float:
    """By how much the first mean is surely above the second."""
    if len(scores) < FEWEST_EPISODES:
        return 0.0
    error = np.sqrt(scores.var(ddof=1) / len(scores) + others.var(ddof=1) / len(others))
    return float(scores.mean() - others.mean() - MARGIN * error)
