"""Hands each role its collaborators. Ray and --serial share this one wiring.

Imports are local so that each process loads only what its role needs: torch takes seconds.
"""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ..actors.environments.task import Task
from ..common.records import Progress, Spaces
from ..common.seeds import Purpose, stream
from ..common.settings import Settings
from ..replay_server.reader import ReplayReader
from ..replay_server.server import ReplayServer
from ..replay_server.store import Address, Store
from ..replay_server.weights import WeightPublisher, WeightSubscriber
from ..replay_server.writer import ReplayWriter

if TYPE_CHECKING:
    from ..actors.actor import Actor
    from ..learner.learner import Learner

Value = TypeVar("Value")

PATIENCE = 0.05  # seconds that an idle role waits on Redis at a time


class Inline(Executor):
    """Does at once what would otherwise happen in the background."""

    def submit(self, fn: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
        future: Future[Value] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@dataclass(frozen=True, slots=True)
class Job:
    """All that a role's process is told."""

    settings: Settings
    task: Task
    spaces: Spaces
    before: Progress
    address: Address
    device: str
    learner_threads: int
    replay_bytes: int
    term: int = 0  # counts the restarts of the learner and the server

    def store(self) -> Store:
        return Store(self.address, 0.0 if self.settings.serial else PATIENCE)

    def background(self) -> Executor:
        return Inline() if self.settings.serial else ThreadPoolExecutor(1)

    def weight_carrier(self) -> Executor:
        """An on-policy actor must not play on while new weights are on their way."""
        return Inline() if self.settings.on_policy else self.background()


def make_replay_server(job: Job) -> ReplayServer:
    rng = stream(job.settings.seed, Purpose.SAMPLING, job.before.env_steps)
    return ReplayServer(job.store(), job.settings, job.replay_bytes, job.before, job.term, rng)


def make_actor(job: Job, index: int, incarnation: int = 1) -> "Actor":
    from ..actors.actor import Actor
    from ..actors.agent import Agent
    from ..actors.recorder import Recorder
    from ..actors.shaping import Shaper, find_shaping
    from ..common.networks.network import restored_network

    settings, store, count = job.settings, job.store(), len(job.settings.envs_of(index))
    identity = (index, incarnation)
    replay = ReplayWriter(store, *identity)
    arena_rng, rng = stream(settings.seed, Purpose.ACTING, job.before.env_steps, *identity).spawn(2)
    network = restored_network(job.spaces, settings, None)
    spaces, shaping = network.stored_spaces, find_shaping(settings, job.task)
    return Actor(
        index,
        settings,
        job.task.arena(settings, count, arena_rng, repeatable=settings.serial),
        Agent(network, count),
        Recorder(identity, count, settings.chunk_length, spaces, network.core.state_size),
        Shaper(replay, shaping) if shaping else replay,
        WeightSubscriber(store, job.weight_carrier()),
        rng,
    )


def make_learner(job: Job, tensors: bytes) -> "Learner":
    import torch
    from safetensors.torch import load

    from ..common.networks.precision import set_up_gpu
    from ..learner.batch import BatchBuilder
    from ..learner.graphs import GraphedUpdate
    from ..learner.learner import Learner
    from ..learner.prefetch import Prefetcher
    from ..learner.update import Update

    store, device = job.store(), torch.device(job.device)
    on_gpu = device.type == "cuda"
    if on_gpu:
        # Choosing kernels by their timing would make a serial run unrepeatable.
        set_up_gpu(job.settings, job.spaces, device, repeatable=job.settings.serial)
    update = Update(job.spaces, job.settings, device)
    update.restore(load(tensors))
    replay = ReplayReader(store, job.settings, job.term)
    network = update.online
    builder = BatchBuilder(job.settings, network.stored_spaces, network.core.state_size, on_gpu)
    launcher = GraphedUpdate(update, device) if on_gpu else update
    return Learner(
        job.settings,
        update,
        job.before,
        Prefetcher(replay, builder, launcher, job.background),
        replay,
        WeightPublisher(store, job.weight_carrier()),
    )
