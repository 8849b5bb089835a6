"""Independent random streams from one seed."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    NETWORK = 0
    ACTING = 1
    SAMPLING = 2
    EVALUATION = 3
    PROBE = 4


def stream(seed: int, purpose: Purpose, *identity: int) -> np.random.Generator:
    """Unlike `seed + index`, never shared by two runs whose seeds are neighbours."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *identity)))
