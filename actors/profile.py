"""A little random play, which shows what an environment is like and whether it works.

It is bounded by steps and by memory, never by the clock, and is the same for every seed.
"""

import math
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from ..common.errors import DrqnError, blaming
from ..common.notices import notice
from ..common.records import Array, Profile
from ..common.settings import Settings
from .environments.arena import Arena
from .environments.copies import compare_copies
from .environments.inspector import InspectedSimulator, Inspector
from .environments.remote import Remote
from .environments.simulators import Simulator
from .environments.task import Task
from .exploration import random_actions

STEPS, LEAST_STEPS = 400, 16
PLAYED_BYTES, SAMPLE_BYTES, SAMPLE_IMAGES = 10**9, 10**8, 150
PATIENCE = 5  # seconds, after which the user hears what is taking so long


def random_choice(arena: Arena, rng: np.random.Generator) -> Array:
    """The same whether masks are off or allow everything."""
    shape, legal = (arena.count, arena.spaces.num_actions), arena.percepts.legal
    return random_actions(*shape, rng, np.ones(shape, bool) if legal is None else legal)


class _Profiler:
    """One copy of an environment."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self._task, self._settings = task, replace(settings, isolate_envs=False)
        masks = settings.mask_layout if settings.action_masks else None
        with blaming(f"Creating {settings.env}"):
            self._simulator: Simulator = (
                task.simulator(settings, 1)
                if task.is_atari
                else InspectedSimulator(lambda: Inspector(task.make(settings)), 1, None, masks)
            )

    def close(self) -> None:
        self._simulator.close()

    def profile(self, steps: int) -> Profile:
        task, settings = self._task, self._settings
        with blaming(f"Playing {settings.env}"):
            found = self._play(steps)
            if not isinstance(self._simulator, InspectedSimulator):
                return found
            repeats, clash = compare_copies(self._simulator, partial(task.simulator, settings, 1))
        return replace(found, repeatable=repeats, clash=clash, **self._simulator.findings())

    def _play(self, steps: int) -> Profile:
        rng = np.random.default_rng(0)
        arena = Arena(self._simulator, 1, 0.0, rng)
        first, began, patience = arena.percepts.obs, time.monotonic(), float(PATIENCE)
        steps = min(steps, max(LEAST_STEPS, PLAYED_BYTES // first.nbytes))
        kept = min(SAMPLE_IMAGES if arena.spaces.is_image else steps, SAMPLE_BYTES // first.nbytes)
        sample, rewards, episodes, varies = [], [], [], False
        for step in range(steps):
            if step % math.ceil(steps / kept) == 0:
                sample.append(arena.percepts.obs)
            endings = arena.step(random_choice(arena, rng))
            rewards.append((endings.final if endings else arena.percepts).prev_reward)
            varies = varies or not np.array_equal(first, arena.percepts.obs)
            if endings:
                episodes.append((endings.returns, endings.lengths, endings.terminated))
            if time.monotonic() - began > patience:
                notice(f"{self._settings.env} is slow; it is being tried for {steps} steps.")
                patience = math.inf
        returns, lengths, terminated = ([part[i].item() for part in episodes] for i in range(3))
        seconds = (time.monotonic() - began) / steps
        return Profile(
            arena.spaces, np.concatenate(sample), np.concatenate(rewards), seconds, returns,
            lengths, terminated, varies,
        )  # fmt: skip


def profile(task: Task, settings: Settings, steps: int | None = None) -> Profile:
    try:
        here = _Profiler(task, settings)
    except DrqnError as error:
        if task.is_atari or not error.__cause__:
            raise
        return _profile_apart(task, settings, steps or STEPS, error)
    with closing(here):
        return here.profile(steps or STEPS)


def _profile_apart(task: Task, settings: Settings, steps: int, failure: DrqnError) -> Profile:
    """The one copy that a simulator allows this process may be open, or have been used up."""
    try:
        with closing(Remote(task.code, partial(_Profiler, task, settings))) as apart:
            apart.ask("profile", steps)
            found: Profile = apart.answer()
    except Exception:
        raise failure from failure.__cause__
    return replace(found, clash="it allows one copy in a process")
