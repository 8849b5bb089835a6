"""The start of a run's services and roles, whose undoing is left on an exit stack."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import save

from ..common.codec import ChunkDecoder
from ..common.errors import DrqnError, wrap_errors
from ..common.log import log
from ..common.networks.build import first_network
from ..common.networks.cores.build import make_core
from ..common.networks.storage import chunk_spec
from ..common.networks.threads import one_thread
from ..common.networks.weights import acting_weights, host_copy
from ..common.types import Progress
from ..distributed.bundle import pack_code
from ..distributed.cluster import connected_to_ray, import_quietly, ray_is_running
from ..distributed.roles import WorkerSpec
from ..distributed.runner import Runner, SerialRunner
from ..distributed.services import Services, private_services
from ..learner.checkpoint import Checkpoint, Header
from ..replay_server.archive import import_replay
from ..replay_server.external_redis import portable
from ..replay_server.monitor import RedisMonitor
from ..replay_server.store import Address, Store
from ..replay_server.weights import MOST_BYTES
from ..runs.folder import RunFolder
from ..runs.monitor import Monitor
from .resolve import ResolvedConfig
from .resources import Resources, run_id


class StartedRun(NamedTuple):
    """A run whose services and roles are up."""

    runner: Runner
    store: Store
    redis: RedisMonitor
    services: Services

    def advance(self) -> None:
        self.services.check()
        self.runner.advance()


def first_checkpoint(resolved: ResolvedConfig) -> Checkpoint:
    network = first_network(resolved.profile, resolved.settings)
    if sum(weight.nbytes for weight in acting_weights(network, trained=True).values()) > MOST_BYTES:
        raise DrqnError(
            f"The network's weights take over {MOST_BYTES // 10**6} MB, which is more than Redis "
            "carries; lower --hidden-size, or make the observations smaller."
        )
    tensors = {f"online/{name}": host_copy(value) for name, value in network.state_dict().items()}
    return Checkpoint(Header({}, network.spaces, Progress()), tensors)


def _open_replay(
    spec: WorkerSpec, redis: RedisMonitor, folder: RunFolder, progress: Progress
) -> None:
    """Begins a run in an empty Redis, with any replay that it has saved."""
    settings, store = spec.settings, Store(spec.address)
    with wrap_errors("Writing to Redis"):
        redis.open(progress)
        if settings.save_replay and folder.replay.exists():
            core = make_core(spec.spaces, settings)
            decoder = ChunkDecoder(chunk_spec(spec.spaces, settings, core))
            steps = import_replay(store, folder.replay, spec.replay_bytes, decoder)
            log(f"Loaded {steps:,} steps of replay.")
        redis.mark_filled()


def start_services(stack: ExitStack, resources: Resources, needs_ray: bool) -> Services:
    """Starts Redis and, if the run needs one, a private Ray, to which it connects."""
    settings = resources.settings
    meanwhile = import_quietly if needs_ray else lambda: None
    starting = private_services(not settings.redis_url, needs_ray, resources.ip, meanwhile)
    services = stack.enter_context(starting)
    if services.ray_address:
        stack.enter_context(connected_to_ray(services.ray_address))
    return services


def start_run(
    stack: ExitStack,
    resolved: ResolvedConfig,
    resources: Resources,
    checkpoint: Checkpoint,
    monitor: Monitor,
) -> StartedRun:
    settings, folder = resources.settings, resolved.folder
    bundle = pack_code(Path(settings.env_dir)) if settings.address and settings.env_dir else None
    private_ray = not settings.serial and not ray_is_running()
    services = start_services(stack, resources, private_ray)
    spec = WorkerSpec(
        settings=settings,
        factory=resolved.factory,
        spaces=resolved.profile.spaces,
        before=checkpoint.header.progress,
        address=Address(services.redis_url or portable(str(settings.redis_url)), run_id(folder)),
        device=resources.device,
        learner_threads=resources.learner_threads,
        replay_bytes=resources.replay_bytes,
    )
    redis, store = stack.enter_context(closing(RedisMonitor(spec.address))), Store(spec.address)
    open_replay = partial(_open_replay, spec, redis, folder)
    open_replay(spec.before)
    tensors = save(checkpoint.tensors)
    if settings.serial:
        stack.enter_context(one_thread())
        serial = stack.enter_context(closing(SerialRunner(spec, tensors, monitor)))
        return StartedRun(serial, store, redis, services)
    from ..distributed.ray_runner import RayRunner  # --serial never imports Ray

    runner = RayRunner(
        spec, tensors, monitor, redis, open_replay, bundle, folder.log_error, private_ray
    )
    stack.enter_context(closing(runner)).start()
    return StartedRun(runner, store, redis, services)
