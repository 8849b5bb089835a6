"""The defaults that follow from how many steps a run has, and from what each of them costs."""

import math
from typing import Any, NamedTuple

MOST_RATIO = 32
LEAST_EXPLORING = 2_500  # steps, unless they are over half of the run


class Budget(NamedTuple):
    """The settings of a long run of some kind of environment, from which a short one departs."""

    num_envs: int
    epsilon_steps: int
    learning_starts: int
    replay_ratio: int
    loss_steps: int  # that even a short run gets, as far as the most replay ratio allows
    slow_seconds: float  # of a simulator's step, for each unit of replay ratio that it earns

    def settings(self, total_steps: int, step_seconds: float) -> dict[str, Any]:
        # By powers of two, so that the noise of a timing rarely changes a run.
        earned = _power_below(step_seconds / self.slow_seconds)
        ratio = max(self.replay_ratio, earned, round(self.loss_steps / total_steps))
        exploring = max(total_steps / 10, min(total_steps / 2, LEAST_EXPLORING))
        return {
            "num_envs": min(self.num_envs, max(8, _power_below(total_steps / 12_000))),
            "epsilon_steps": min(self.epsilon_steps, math.ceil(exploring)),
            "learning_starts": min(self.learning_starts, total_steps // 20),
            "replay_ratio": float(min(MOST_RATIO, ratio)),
        }


def _power_below(number: float) -> int:
    return 1 << max(0, int(number).bit_length() - 1)


FOR_VECTORS = Budget(64, 50_000, 2_000, 2, 1_600_000, 500e-6)
FOR_IMAGES = Budget(16, 100_000, 5_000, 4, 800_000, 2e-3)
