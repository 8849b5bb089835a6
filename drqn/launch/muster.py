"""Brings up what a run needs, in order, and leaves its undoing on an exit stack."""

import hashlib
import socket
from contextlib import ExitStack, closing
from pathlib import Path

from safetensors.torch import save

from ..common.errors import blaming
from ..learner.checkpoint import Checkpoint
from ..replay_server.store import Address, Store, clear_if_reachable
from .crew import Crew, SerialCrew
from .machine import Fit
from .resolve import Request
from .roles import Job
from .services import connected_to_ray, private_services, ray_is_running


def run_id(folder: Path) -> str:
    """Stable, so that a resumed run can clear what a killed one left in a shared Redis."""
    return hashlib.sha256(f"{socket.gethostname()}:{folder.resolve()}".encode()).hexdigest()[:16]


def muster(stack: ExitStack, request: Request, fit: Fit, checkpoint: Checkpoint) -> Crew:
    settings = fit.settings
    needs_ray = not settings.serial and not ray_is_running()
    services = stack.enter_context(private_services(not settings.redis_url, needs_ray))
    url = settings.redis_url or services.redis_url
    assert url is not None
    store = Store(address := Address(url, run_id(request.folder.path)))
    stack.callback(clear_if_reachable, store)
    with blaming("Writing to Redis"):
        store.clear()
    job = Job(
        settings=settings,
        task=request.task,
        spaces=request.probe.spaces,
        before=checkpoint.header.progress,
        address=address,
        device=fit.device,
        learner_threads=fit.learner_threads,
        replay_bytes=fit.replay_bytes,
    )
    if settings.serial:
        return stack.enter_context(closing(SerialCrew(job, save(checkpoint.tensors))))
    if services.ray_address:
        stack.enter_context(connected_to_ray(services.ray_address))
    from .ray_crew import RayCrew  # --serial never imports Ray

    return stack.enter_context(closing(RayCrew(job, save(checkpoint.tensors))))
