"""The test of whether two copies of an environment can share a process."""

import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice

import numpy as np

from ..exploration import random_actions
from .vector import VectorEnv

STEPS = 24


@contextmanager
def _own_generators(seed: int) -> Iterator[None]:
    """Seeds the global generators for a block. Copies that share those do each other no harm."""
    torch = sys.modules.get("torch")
    before = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    if torch:
        torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
        if torch:
            torch.set_rng_state(before[2])


def _play(vector_env: VectorEnv, seed: int) -> Iterator[tuple[int, bool]]:
    """For each step, a checksum of all that it showed, and whether it ended an episode."""
    rng, actions = np.random.default_rng(seed), vector_env.spaces.num_actions
    with _own_generators(seed):
        vector_env.reset(np.array([seed]))
    while True:
        with _own_generators(int(rng.integers(2**31))):
            result = vector_env.step(random_actions(1, actions, rng, vector_env.action_mask))
        ended = bool(result.terminated[0] or result.truncated[0])
        yield zlib.crc32(result.obs.tobytes() + result.reward.tobytes()), ended


def compare_copies(first: VectorEnv, make: Callable[[], VectorEnv]) -> tuple[bool, str | None]:
    """Whether a seed decides the play, and why copies must be kept apart, if they must."""
    alone, again = (list(islice(_play(first, 0), STEPS)) for _ in range(2))
    repeatable = alone == again
    try:
        with _own_generators(1):
            second = make()
    except Exception:
        return repeatable, "it allows one copy in a process"
    try:
        with closing(second):
            pairs = zip(_play(first, 0), _play(second, 1), strict=True)
            beside = [step for step, _ in islice(pairs, STEPS)]
    except Exception:
        return repeatable, "its copies disturb each other"
    if not repeatable:  # only the ends of its episodes can tell, if those repeat
        alone, again, beside = ([(0, end) for _, end in play] for play in (alone, again, beside))
        if sum(end for _, end in alone) < 2:
            return False, None
    return repeatable, "its copies disturb each other" if alone == again != beside else None
