"""A little random play, which shows what an environment is like and whether it works.

It is bounded by steps and by memory, never by the clock, and is the same for every seed.
"""

import math
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from ..common.config.settings import Settings
from ..common.errors import DrqnError, wrap_errors
from ..common.log import log
from ..common.types import MOST_ACTIONS, Array, Profile
from .environments.copies import compare_copies
from .environments.factory import EnvFactory
from .environments.flicker import FlickeringEnv
from .environments.inspector import InspectedVectorEnv, Inspector
from .environments.remote import Remote
from .environments.vector import VectorEnv
from .exploration import random_actions

STEPS, LEAST_STEPS = 400, 16
PLAYED_BYTES, SAMPLE_BYTES, SAMPLE_IMAGES = 10**9, 10**8, 150
PATIENCE = 5  # seconds, after which the user hears what is taking so long


def random_choice(envs: FlickeringEnv, rng: np.random.Generator) -> Array:
    """Random legal actions, which are the same whether masks are off or allow everything."""
    shape, action_mask = (envs.count, envs.spaces.num_actions), envs.inputs.action_mask
    if action_mask is None and envs.spaces.num_actions <= MOST_ACTIONS:
        action_mask = np.ones(shape, bool)
    return random_actions(*shape, rng, action_mask)


class _Profiler:
    """Profiles one copy of an environment."""

    def __init__(self, factory: EnvFactory, settings: Settings) -> None:
        self._factory, self._settings = factory, replace(settings, isolate_envs=False)
        masks = settings.mask_layout if settings.action_masks else None
        bins = settings.action_bins
        with wrap_errors(f"Creating {settings.env}"):
            self._vector_env: VectorEnv = (
                factory.vector_env(settings, 1)
                if factory.is_atari
                else InspectedVectorEnv(
                    lambda: Inspector(factory.make(settings)), 1, None, masks, False, bins
                )
            )

    def close(self) -> None:
        self._vector_env.close()

    def profile(self, steps: int) -> Profile:
        factory, settings = self._factory, self._settings
        with wrap_errors(f"Playing {settings.env}"):
            profile = self._play(steps)
            if not isinstance(self._vector_env, InspectedVectorEnv):
                return profile
            repeats, clash = compare_copies(
                self._vector_env, partial(factory.vector_env, settings, 1)
            )
        return replace(profile, repeatable=repeats, clash=clash, **self._vector_env.findings())

    def _play(self, steps: int) -> Profile:
        rng = np.random.default_rng(0)
        envs = FlickeringEnv(self._vector_env, 1, 0.0, rng)
        first, began, patience = envs.inputs.obs, time.monotonic(), float(PATIENCE)
        steps = min(steps, max(LEAST_STEPS, PLAYED_BYTES // first.nbytes))
        kept = min(SAMPLE_IMAGES if envs.spaces.is_image else steps, SAMPLE_BYTES // first.nbytes)
        sample, rewards, episodes, varies = [], [], [], False
        for step in range(steps):
            if step % math.ceil(steps / kept) == 0:
                sample.append(envs.inputs.obs)
            finished = envs.step(random_choice(envs, rng))
            rewards.append((finished.final if finished else envs.inputs).prev_reward)
            varies = varies or not np.array_equal(first, envs.inputs.obs)
            if finished:
                episodes.append((finished.returns, finished.lengths, finished.terminated))
            if time.monotonic() - began > patience:
                log(f"{self._settings.env} is slow; it is being tried for {steps} steps.")
                patience = math.inf
        returns, lengths, terminated = ([part[i].item() for part in episodes] for i in range(3))
        seconds = (time.monotonic() - began) / steps
        return Profile(
            envs.spaces, np.concatenate(sample), np.concatenate(rewards), seconds, returns,
            lengths, terminated, varies,
        )  # fmt: skip


def profile_env(factory: EnvFactory, settings: Settings, steps: int | None = None) -> Profile:
    try:
        here = _Profiler(factory, settings)
    except DrqnError as error:
        if factory.is_atari or not error.__cause__:
            raise
        return _profile_apart(factory, settings, steps or STEPS, error)
    with closing(here):
        return here.profile(steps or STEPS)


def _profile_apart(
    factory: EnvFactory, settings: Settings, steps: int, failure: DrqnError
) -> Profile:
    """The one copy that a simulator allows this process may be open, or have been used up."""
    try:
        with closing(Remote(factory.code, partial(_Profiler, factory, settings))) as apart:
            apart.ask("profile", steps)
            profile: Profile = apart.answer()
    except Exception:
        raise failure from failure.__cause__
    return replace(profile, clash="it allows one copy in a process")
