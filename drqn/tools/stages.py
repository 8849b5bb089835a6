"""The timing of each stage of training alone, with the real roles in turn on one thread."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch

from ..common.networks.network import CPU
from ..common.networks.precision import choose_dtype, set_up_gpu
from ..common.timers import Stopwatch
from ..distributed.runner import SerialRunner, step_if_ready
from ..reports.bench import STAGES, StageRate
from ..runs.monitor import Monitor, ratio
from ..training.resolve import ResolvedConfig
from ..training.resources import Resources
from ..training.start import first_checkpoint, start_run
from .ceilings import bare_seconds, count_operations, seconds_per_operation

WARM_SHARE = 0.3  # of the measured time, which comes before it


def time_stages(resolved: ResolvedConfig, resources: Resources, seconds: float) -> list[StageRate]:
    count = len(resources.settings.envs_of(0))  # one actor, as large as those of the whole
    settings = replace(resources.settings, serial=True, num_actors=1, num_envs=count, address=None)
    checkpoint, rng = first_checkpoint(resolved), np.random.default_rng(0)
    monitor, device = Monitor(checkpoint.header.progress, 0), torch.device(resources.device)
    on_gpu = device.type == "cuda"
    watch = Stopwatch(torch.cuda.synchronize if on_gpu else lambda: None)
    with ExitStack() as stack:
        run = start_run(stack, resolved, replace(resources, settings=settings), checkpoint, monitor)
        runner = cast(SerialRunner, run.runner)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if on_gpu:  # with the kernels that training chooses
            set_up_gpu(settings, resolved.profile.spaces, device, repeatable=False)
        twin = resolved.factory.flickering_env(settings, settings.num_envs, rng, repeatable=False)
        stack.callback(twin.close)
        in_round, in_update = _operations(runner)
        for _ in _turns(runner, monitor, WARM_SHARE * seconds):
            pass
        stack.enter_context(watch)
        before, bare = monitor.progress(), 0.0
        # The bare environments play between the turns, so that both meet the same machine.
        for steps in _turns(runner, monitor, seconds):
            bare += sum(bare_seconds(twin, rng) for _ in range(steps // twin.count))
        after, per_byte = monitor.progress(), run.redis.seconds_per_byte()
        steps, updates = after.env_steps - before.env_steps, after.updates - before.updates
        acting, learning = (
            seconds_per_operation(place, choose_dtype(settings, twin.spaces, place))
            for place in (CPU, device)
        )
    least = {account: per_byte * carried for account, carried in watch.carried.items()} | {
        "emulator": bare,
        "acting": acting * in_round * steps / (settings.round_length * twin.count),
        "update": learning * in_update * updates,
    }
    for whole, part in (("encoding", "compression"), ("sample", "decompression")):
        least[whole] = least.get(whole, 0) + watch.seconds[part]
        watch.seconds[whole] += watch.seconds[part]
    return [
        StageRate(name, ratio(steps, watch.seconds[name]), ratio(steps, least.get(name, 0)))
        for name in STAGES
    ]


def _operations(runner: SerialRunner) -> tuple[int, int]:
    """The operations in an actor's round, and in the first update, which no CUDA graph hides."""
    (actor,) = runner.actors
    in_round = count_operations(partial(step_if_ready, actor))
    step_if_ready(runner.server)
    while not runner.learner.report().updates:
        step_if_ready(actor)
        step_if_ready(runner.server)
        in_update = count_operations(partial(step_if_ready, runner.learner))
    runner.advance()
    return in_round, in_update


def _turns(runner: SerialRunner, monitor: Monitor, seconds: float) -> Iterator[int]:
    """Runs turns, and yields each one's steps. The last is a round, so each has its updates."""
    deadline, played = time.monotonic() + seconds, 0
    while time.monotonic() < deadline or not played:
        before = monitor.progress().env_steps
        runner.advance()
        yield (played := monitor.progress().env_steps - before)
