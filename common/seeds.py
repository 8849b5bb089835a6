"""Independent random streams from one seed."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """What a random stream is used for."""

    NETWORK = 0
    ACTING = 1
    SAMPLING = 2
    EVALUATION = 3


def stream(seed: int, purpose: Purpose, *identity: int) -> np.random.Generator:
    """A generator that, unlike one of `seed + index`, no run with another seed shares."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *identity)))
