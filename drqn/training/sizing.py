"""How many actors and threads a run gets. They change its speed, and not what it learns a step."""

import math
from dataclasses import replace

import joblib
import psutil

from ..common.config.settings import Settings
from ..common.log import log

MOST_THREADS = 8
# A forward pass and a write to replay cost about this much, however few the environments.
ACTOR_OVERHEAD_SECONDS = 1e-3
# Generous bounds, so that an actor too many is started rather than one too few.
MOST_UPDATES_A_SECOND = {False: 200, True: 1000}  # by whether the learner has a GPU
MOST_ACTING_COST = 3  # an actor's time for a step, over its environment's


def divide_cpus(on_gpu: bool, images: bool) -> tuple[int, int]:
    """Room for actors, and learner threads, on the CPUs that affinity and cgroup quotas leave."""
    cpus = joblib.cpu_count()
    if on_gpu:
        return max(1, cpus - 2), 1
    # The update and the prefetch each get this many threads. A small network needs only one.
    cores = min(cpus, psutil.cpu_count(logical=False) or cpus)
    if not images:
        return max(1, cpus // 3), 1
    # Actors yield to the learner, so on two cores a second one takes up the time that it leaves.
    return max(min(2, cpus), cpus // 2), min(max(1, cores // 2), MOST_THREADS)


def with_actors(settings: Settings, room: int, step_seconds: float, on_gpu: bool) -> Settings:
    """The settings with actors and environments decided, given one environment's step time."""
    actors, each = settings.num_actors, settings.envs_per_actor
    if not actors:
        actors = 1 if settings.serial else min(room, _useful_actors(settings, step_seconds, on_gpu))
    if each:
        return replace(settings, num_actors=actors, num_envs=actors * each, envs_per_actor=None)
    if actors > settings.num_envs:
        log(
            f"Starting {settings.num_envs} of the {actors} actors, one for each environment; "
            "raise --num-envs to use them all."
        )
    return replace(settings, num_actors=min(actors, settings.num_envs))


def _useful_actors(settings: Settings, step_seconds: float, on_gpu: bool) -> int:
    """As many actors as the environments keep busy, and the learner can keep up with."""
    if settings.envs_per_actor:  # the count then decides the total, so no timing may sway it
        return max(1, settings.num_envs // settings.envs_per_actor)
    useful = settings.num_envs * min(1, step_seconds / ACTOR_OVERHEAD_SECONDS)
    if settings.replay_ratio and not settings.on_policy:
        steps_an_update = settings.update_steps / settings.replay_ratio
        most_steps = MOST_UPDATES_A_SECOND[on_gpu] * steps_an_update
        useful = min(useful, most_steps * MOST_ACTING_COST * step_seconds)
    return max(1, math.ceil(useful))
