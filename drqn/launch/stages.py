"""Times each stage of training alone: the real roles take turns on one thread."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch

from ..actors.actor import Actor
from ..actors.environments.arena import Arena
from ..actors.recorder import Recorder
from ..common.codec import ChunkDecoder, ChunkEncoder
from ..common.networks.network import CPU
from ..common.networks.precision import choose_dtype, set_up_gpu
from ..learner.batch import BatchBuilder
from ..learner.learner import Learner
from ..learner.update import Update
from ..replay_server.index import EpisodeIndex
from ..replay_server.reader import ReplayReader
from ..replay_server.server import ReplayServer
from ..replay_server.weights import WeightPublisher
from ..replay_server.writer import ReplayWriter
from ..reports.bench import STAGES, Stage
from ..runs.monitor import Monitor, ratio
from .ceilings import bare_seconds, count_operations, seconds_per_operation
from .crew import SerialCrew, take_turn
from .machine import Fit
from .muster import first_checkpoint, muster
from .resolve import Request
from .stopwatch import Size, Stopwatch

WARM_SHARE = 0.3  # of the measured time, which comes before it

# A GPU runs this within the step, and in a capture, where the watch may not wait for the device.
LOOK_AHEAD = Update, "look_ahead"
ACCOUNTS: dict[str, list[tuple[type, str]]] = {
    "emulator": [(Arena, "step")],
    "acting": [(Actor, "step")],
    "encoding": [(Recorder, "add"), (Recorder, "end")],
    "insert": [(ReplayWriter, "write"), (EpisodeIndex, "add")],
    "sample": [
        *((ReplayReader, name) for name in ("next_plan", "fetch", "finish")),
        *((ReplayServer, name) for name in ("wait", "step")),
        (BatchBuilder, "build"),
    ],
    "update": [LOOK_AHEAD, (Learner, "step")],
    "weight delivery": [(Learner, "publish"), (WeightPublisher, "publish"), (Actor, "wait")],
    # These two are also the ceilings of the stages that they are part of.
    "compression": [(ChunkEncoder, "encode")],
    "decompression": [(ChunkDecoder, "decode")],
}
BYTES: dict[tuple[type, str], Size] = {  # that a call carries through Redis
    (ReplayWriter, "write"): lambda given, _: sum(chunk.header.size for chunk in given[1]),
    (ReplayReader, "fetch"): lambda _, payloads: sum(map(len, payloads)),
    (WeightPublisher, "publish"): lambda given, _: 2 * len(given[2]),  # there and back
}


def time_stages(request: Request, fitted: Fit, seconds: float) -> list[Stage]:
    envs = len(fitted.settings.envs_of(0))  # one actor, as large as those of the whole
    settings = replace(fitted.settings, serial=True, num_actors=1, num_envs=envs, address=None)
    checkpoint, rng = first_checkpoint(request), np.random.default_rng(0)
    monitor, device = Monitor(checkpoint.header.progress, 0), torch.device(fitted.device)
    on_gpu = device.type == "cuda"
    watch = Stopwatch(torch.cuda.synchronize if on_gpu else lambda: None)
    with ExitStack() as stack:
        run = muster(stack, request, replace(fitted, settings=settings), checkpoint, monitor)
        crew = cast(SerialCrew, run.crew)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if on_gpu:  # with the kernels that training chooses
            set_up_gpu(settings, request.profile.spaces, device, repeatable=False)
        twin = request.task.arena(settings, settings.num_envs, rng, repeatable=False)
        stack.callback(twin.close)
        in_round, in_update = _operations(crew)
        for _ in _turns(crew, monitor, WARM_SHARE * seconds):
            pass
        watch_stages(stack, watch, on_gpu)
        before, bare = monitor.progress(), 0.0
        # The bare environments play between the turns, so that both meet the same machine.
        for steps in _turns(crew, monitor, seconds):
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
        Stage(name, ratio(steps, watch.seconds[name]), ratio(steps, least.get(name, 0)))
        for name in STAGES
    ]


def watch_stages(stack: ExitStack, watch: Stopwatch, on_gpu: bool) -> None:
    for account, methods in ACCOUNTS.items():
        for method in methods:
            if not (on_gpu and method == LOOK_AHEAD):
                stack.enter_context(watch.watching(*method, account, BYTES.get(method)))


def _operations(crew: SerialCrew) -> tuple[int, int]:
    """In an actor's round, and in the first update, which no CUDA graph hides from the count."""
    (actor,) = crew.actors
    in_round = count_operations(partial(take_turn, actor))
    take_turn(crew.server)
    while not crew.learner.report().updates:
        take_turn(actor)
        take_turn(crew.server)
        in_update = count_operations(partial(take_turn, crew.learner))
    crew.advance()
    return in_round, in_update


def _turns(crew: SerialCrew, monitor: Monitor, seconds: float) -> Iterator[int]:
    """The steps played in each. They end on a round, so that each round has its updates."""
    deadline, played = time.monotonic() + seconds, 0
    while time.monotonic() < deadline or not played:
        before = monitor.progress().env_steps
        crew.advance()
        yield (played := monitor.progress().env_steps - before)
