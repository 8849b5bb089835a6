"""Rate limiters, which tell the actors and the learner how far each may go."""

import math

from ..common.config.settings import Settings
from .reader import REQUESTS_IN_FLIGHT


class RateLimiter:
    """Holds the replay ratio, once --learning-starts steps have been played since `empty_at`."""

    def __init__(self, settings: Settings, env_steps: int, empty_at: int) -> None:
        self._ratio, self._total = settings.replay_ratio, settings.total_steps
        self._filled_at = empty_at + settings.learning_starts
        # Actors may run ahead by enough that neither side waits on the other's latency.
        self._lead = 2 * settings.num_envs * settings.round_length
        if self._ratio:
            in_flight = REQUESTS_IN_FLIGHT * settings.update_steps
            self._lead += math.ceil(in_flight / self._ratio)
        self.env_steps = env_steps
        self.learning_from: int | None = None  # env steps
        self.requested = self.trained = 0  # steps in the loss

    def start_learning_if_filled(self) -> None:
        if self.learning_from is None and self.env_steps >= self._filled_at:
            self.learning_from = self.env_steps

    @property
    def played_out(self) -> bool:
        return self.env_steps >= self._total

    @property
    def owes_update(self) -> bool:
        if self.learning_from is None:
            return False
        if not self._ratio:
            return not self.played_out
        return self.requested < self._ratio * (self.env_steps - self.learning_from)

    def allowance(self, can_sample: bool) -> int:
        """The env steps that actors may play up to. They never wait for a learner with no data."""
        paid_for = self.env_steps
        if self._ratio and can_sample and self.learning_from is not None:
            paid_for = min(paid_for, self.learning_from + int(self.trained / self._ratio))
        return min(paid_for + self._lead, self._total)


class OnPolicyLimiter(RateLimiter):
    """Stops the actors while a batch waits or is learned from, so that none goes stale."""

    def __init__(self, settings: Settings, env_steps: int, empty_at: int) -> None:
        super().__init__(settings, env_steps, empty_at)
        self._lead = settings.num_envs * settings.round_length

    @property
    def owes_update(self) -> bool:
        return True

    def allowance(self, can_sample: bool) -> int:
        learning = can_sample or self.trained < self.requested
        return min(self.env_steps + (0 if learning else self._lead), self._total)
