"""What random play shows of an environment, whatever the run's seed and network."""

import time
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from ..common.errors import blaming
from ..common.records import Array, Spaces
from ..common.settings import Settings
from .environments.arena import Arena
from .environments.simulators import GymSimulator
from .environments.task import Task
from .exploration import random_actions


@dataclass(slots=True)
class Survey:
    spaces: Spaces
    offers_masks: bool
    rewards: list[float] = field(default_factory=list)  # of each step
    returns: list[float] = field(default_factory=list)  # this and the next two: of each episode
    lengths: list[int] = field(default_factory=list)
    terminated: list[bool] = field(default_factory=list)
    varies: bool = False  # whether the observation ever changed
    seconds: float = 0.0


def random_choice(arena: Arena, rng: np.random.Generator) -> Array:
    return random_actions(arena.count, arena.spaces.num_actions, rng, arena.percepts.legal)


def survey(task: Task, settings: Settings, steps: int, seconds: float) -> Survey:
    rng, plain = np.random.default_rng(0), replace(settings, flicker=0.0)
    with blaming(f"Creating {settings.env}"):
        arena = task.arena(plain, 1, rng, repeatable=steps > 0)
    with blaming(f"Playing {settings.env}"), closing(arena):
        masks = isinstance(arena.simulator, GymSimulator) and arena.simulator.offers_masks
        found, first, began = Survey(arena.spaces, masks), arena.percepts.obs, time.monotonic()
        while len(found.rewards) < steps and found.seconds < seconds:
            endings = arena.step(random_choice(arena, rng))
            found.rewards += (endings.final if endings else arena.percepts).prev_reward.tolist()
            found.varies = found.varies or not np.array_equal(first, arena.percepts.obs)
            if endings:
                found.returns += endings.returns.tolist()
                found.lengths += endings.lengths.tolist()
                found.terminated += endings.terminated.tolist()
            found.seconds = time.monotonic() - began
    return found
