"""The wiring of each role to its collaborators, which Ray and --serial share.

Imports are local so that each process loads only what its role needs: torch takes seconds.
"""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ..actors.environments.factory import EnvFactory
from ..common.config.settings import Settings
from ..common.registry import load_part
from ..common.seeds import Purpose, stream
from ..common.types import Progress, Spaces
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
    """An executor that does at once what would otherwise happen in the background."""

    def submit(self, fn: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
        future: Future[Value] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@dataclass(frozen=True, slots=True)
class WorkerSpec:
    """All that a role's process is told."""

    settings: Settings
    factory: EnvFactory
    spaces: Spaces
    before: Progress
    address: Address
    device: str
    learner_threads: int
    replay_bytes: int
    generation: int = 0  # counts the restarts of the learner and the server

    def store(self) -> Store:
        return Store(self.address, 0.0 if self.settings.serial else PATIENCE)

    def background(self) -> Executor:
        return Inline() if self.settings.serial else ThreadPoolExecutor(1)

    def weight_carrier(self) -> Executor:
        """The executor that moves weights. An on-policy actor must wait for them."""
        return Inline() if self.settings.on_policy else self.background()


def make_replay_server(spec: WorkerSpec) -> ReplayServer:
    rng = stream(spec.settings.seed, Purpose.SAMPLING, spec.before.env_steps)
    return ReplayServer(
        spec.store(), spec.settings, spec.replay_bytes, spec.before, spec.generation, rng
    )


def make_actor(spec: WorkerSpec, index: int, attempt: int = 1) -> "Actor":
    from ..actors.actor import Actor
    from ..actors.agent import Agent
    from ..actors.chunk_builder import ChunkBuilder
    from ..actors.shaping import Shaper, find_shaping
    from ..common.networks.build import restored_network
    from ..common.networks.storage import chunk_spec

    settings, store, env_ids = spec.settings, spec.store(), spec.settings.envs_of(index)
    count, identity = len(env_ids), (index, attempt)
    env_rng, rng = stream(settings.seed, Purpose.ACTING, spec.before.env_steps, *identity).spawn(2)
    network = restored_network(spec.spaces, settings, None)
    chunks = chunk_spec(spec.spaces, settings, network.core)
    shaping = find_shaping(settings, spec.factory)
    rows = [env for env in env_ids for _ in range(network.actions.count)]  # of the values
    return Actor(
        index,
        settings,
        spec.factory.flickering_env(settings, count, env_rng, repeatable=settings.serial),
        Agent(network, count),
        ChunkBuilder(identity, count, chunks, Shaper(shaping, chunks) if shaping else None),
        ReplayWriter(store, *identity),
        WeightSubscriber(store, spec.weight_carrier()),
        load_part(settings.parts.selector)(settings, rows, rng),
    )


def make_learner(spec: WorkerSpec, tensors: bytes) -> "Learner":
    import torch
    from safetensors.torch import load

    from ..common.networks.precision import set_up_gpu
    from ..common.networks.storage import chunk_spec
    from ..learner.batch_builder import BatchBuilder
    from ..learner.graphs import GraphedUpdate
    from ..learner.learner import Learner
    from ..learner.prefetch import Prefetcher
    from ..learner.update import Update

    store, device = spec.store(), torch.device(spec.device)
    on_gpu = device.type == "cuda"
    if on_gpu:
        # Choosing kernels by their timing would make a serial run unrepeatable.
        set_up_gpu(spec.settings, spec.spaces, device, repeatable=spec.settings.serial)
    update = Update(spec.spaces, spec.settings, device)
    update.restore(load(tensors))
    replay = ReplayReader(store, spec.settings, spec.generation)
    chunks = chunk_spec(spec.spaces, spec.settings, update.online.core)
    builder = BatchBuilder(spec.settings, chunks, on_gpu)
    launcher = GraphedUpdate(update, device) if on_gpu else update
    return Learner(
        spec.settings,
        update,
        spec.before,
        Prefetcher(replay, builder, launcher, spec.background),
        replay,
        WeightPublisher(store, spec.weight_carrier()),
    )
