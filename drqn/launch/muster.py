"""Brings up what a run needs, in order, and leaves its undoing on an exit stack."""

import hashlib
import socket
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save

from ..common.errors import blaming
from ..common.networks.network import host_copy, initial_network
from ..common.networks.threads import threads_for
from ..common.notices import notice
from ..common.records import Progress
from ..learner.checkpoint import Checkpoint, Header
from ..replay_server.archive import import_replay
from ..replay_server.own_redis import portable
from ..replay_server.store import Address, Store
from ..replay_server.watch import RedisWatch
from ..runs.monitor import Monitor
from .bundle import pack_code
from .cluster import connected_to_ray, import_quietly, ray_is_running
from .crew import Crew, SerialCrew
from .machine import Fit
from .resolve import Request
from .roles import Job
from .services import private_services


@dataclass(frozen=True, slots=True)
class Mustered:
    crew: Crew
    store: Store
    redis: RedisWatch


def run_id(folder: Path) -> str:
    """Stable, so that a resumed run can clear what a killed one left in a shared Redis."""
    return hashlib.sha256(f"{socket.gethostname()}:{folder.resolve()}".encode()).hexdigest()[:16]


def first_checkpoint(request: Request) -> Checkpoint:
    spaces, sample = request.probe.spaces, request.probe.sample
    weights = initial_network(spaces, request.settings, sample).state_dict()
    tensors = {f"online/{name}": host_copy(value) for name, value in weights.items()}
    return Checkpoint(Header({}, spaces, Progress()), tensors)


def start_services(stack: ExitStack, fit: Fit, needs_ray: bool) -> str:
    """Connects to Ray if the run needs it, and returns the URL of Redis."""
    settings = fit.settings
    meanwhile = import_quietly if needs_ray else lambda: None
    starting = private_services(not settings.redis_url, needs_ray, fit.ip, meanwhile)
    services = stack.enter_context(starting)
    if services.ray_address:
        stack.enter_context(connected_to_ray(services.ray_address))
    return services.redis_url or portable(str(settings.redis_url))


def muster(
    stack: ExitStack, request: Request, fit: Fit, checkpoint: Checkpoint, monitor: Monitor
) -> Mustered:
    settings, folder = fit.settings, request.folder
    code = pack_code(Path(settings.env_dir)) if settings.address and settings.env_dir else None
    private_ray = not settings.serial and not ray_is_running()
    job = Job(
        settings=settings,
        task=request.task,
        spaces=request.probe.spaces,
        before=checkpoint.header.progress,
        address=Address(start_services(stack, fit, private_ray), run_id(folder.path)),
        device=fit.device,
        learner_threads=fit.learner_threads,
        replay_bytes=fit.replay_bytes,
    )
    redis, store = stack.enter_context(closing(RedisWatch(job.address))), Store(job.address)
    with blaming("Writing to Redis"):
        redis.open(job.before)
        if settings.save_replay and request.resumes and folder.replay.exists():
            steps = import_replay(store, folder.replay, job.replay_bytes, settings.chunk_length)
            notice(f"Loaded {steps:,} steps of replay.")
    tensors = save(checkpoint.tensors)
    if settings.serial:
        stack.enter_context(threads_for(job.spaces))
        serial = stack.enter_context(closing(SerialCrew(job, tensors, monitor)))
        return Mustered(serial, store, redis)
    from .ray_crew import RayCrew  # --serial never imports Ray

    crew = RayCrew(job, tensors, monitor, redis, code, folder.log_error, private_ray)
    stack.enter_context(closing(crew)).start()
    return Mustered(crew, store, redis)
