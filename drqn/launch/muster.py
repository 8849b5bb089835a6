"""Brings up what a run needs, in order, and leaves its undoing on an exit stack."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetensors.torch import save

from ..common.codec import ChunkDecoder, stored_spaces
from ..common.errors import DrqnError, blaming
from ..common.networks.network import first_network, host_copy, make_core
from ..common.networks.threads import one_thread
from ..common.notices import notice
from ..common.records import Progress
from ..learner.checkpoint import Checkpoint, Header
from ..replay_server.archive import import_replay
from ..replay_server.own_redis import portable
from ..replay_server.store import Address, Store
from ..replay_server.watch import RedisWatch
from ..replay_server.weights import MOST_BYTES
from ..runs.folder import RunFolder
from ..runs.monitor import Monitor
from .bundle import pack_code
from .cluster import connected_to_ray, import_quietly, ray_is_running
from .crew import Crew, SerialCrew
from .machine import Fit, run_id
from .resolve import Request
from .roles import Job
from .services import Services, private_services


@dataclass(frozen=True, slots=True)
class Mustered:
    crew: Crew
    store: Store
    redis: RedisWatch
    services: Services

    def advance(self) -> None:
        self.services.check()
        self.crew.advance()


def first_checkpoint(request: Request) -> Checkpoint:
    network = first_network(request.profile, request.settings)
    if sum(weight.nbytes for weight in network.acting_weights(trained=True).values()) > MOST_BYTES:
        raise DrqnError(
            f"The network's weights take over {MOST_BYTES // 10**6} MB, which is more than Redis "
            "carries; lower --hidden-size, or make the observations smaller."
        )
    tensors = {f"online/{name}": host_copy(value) for name, value in network.state_dict().items()}
    return Checkpoint(Header({}, network.spaces, Progress()), tensors)


def _open_replay(job: Job, redis: RedisWatch, folder: RunFolder, progress: Progress) -> None:
    """Begins a run in an empty Redis, with any replay that it has saved."""
    settings, store = job.settings, Store(job.address)
    with blaming("Writing to Redis"):
        redis.open(progress)
        if settings.save_replay and folder.replay.exists():
            sizes = make_core(job.spaces, settings).state_size, settings.chunk_length
            decoder = ChunkDecoder(stored_spaces(job.spaces, settings), *sizes)
            steps = import_replay(store, folder.replay, job.replay_bytes, decoder)
            notice(f"Loaded {steps:,} steps of replay.")
        redis.mark_filled()


def start_services(stack: ExitStack, fit: Fit, needs_ray: bool) -> Services:
    """Also connects to Ray, if the run needs a private one."""
    settings = fit.settings
    meanwhile = import_quietly if needs_ray else lambda: None
    starting = private_services(not settings.redis_url, needs_ray, fit.ip, meanwhile)
    services = stack.enter_context(starting)
    if services.ray_address:
        stack.enter_context(connected_to_ray(services.ray_address))
    return services


def muster(
    stack: ExitStack, request: Request, fit: Fit, checkpoint: Checkpoint, monitor: Monitor
) -> Mustered:
    settings, folder = fit.settings, request.folder
    bundle = pack_code(Path(settings.env_dir)) if settings.address and settings.env_dir else None
    private_ray = not settings.serial and not ray_is_running()
    services = start_services(stack, fit, private_ray)
    job = Job(
        settings=settings,
        task=request.task,
        spaces=request.profile.spaces,
        before=checkpoint.header.progress,
        address=Address(services.redis_url or portable(str(settings.redis_url)), run_id(folder)),
        device=fit.device,
        learner_threads=fit.learner_threads,
        replay_bytes=fit.replay_bytes,
    )
    redis, store = stack.enter_context(closing(RedisWatch(job.address))), Store(job.address)
    open_replay = partial(_open_replay, job, redis, folder)
    open_replay(job.before)
    tensors = save(checkpoint.tensors)
    if settings.serial:
        stack.enter_context(one_thread())
        serial = stack.enter_context(closing(SerialCrew(job, tensors, monitor)))
        return Mustered(serial, store, redis, services)
    from .ray_crew import RayCrew  # --serial never imports Ray

    crew = RayCrew(job, tensors, monitor, redis, open_replay, bundle, folder.log_error, private_ray)
    stack.enter_context(closing(crew)).start()
    return Mustered(crew, store, redis, services)
