"""The fitting of a run to this machine, which refuses one that is too large."""

import hashlib
import socket
from dataclasses import dataclass

from ..common.config.settings import Settings
from ..common.errors import DrqnError
from ..distributed.cluster import Cluster
from ..replay_server.external_redis import check_server, is_local
from ..runs.folder import LOCK, RunFolder
from .device import choose_device
from .memory import actor_bytes, check_working_memory, replay_cap, replay_step_bytes, usable_memory
from .resolve import ResolvedConfig
from .sizing import divide_cpus, with_actors


@dataclass(frozen=True, slots=True)
class Resources:
    """What a run gets of this machine."""

    settings: Settings  # with the numbers of actors and environments decided
    device: str
    learner_threads: int
    replay_bytes: int
    ip: str | None  # at which a cluster's other nodes reach this one


def run_id(folder: RunFolder) -> str:
    """The name of a run's keys in Redis, by which a resumed run clears what a killed one left.

    It follows the lock's file, since another run may take the path while this one goes on.
    """
    lock = folder.path / LOCK
    place = (lock.stat().st_dev, lock.stat().st_ino) if lock.exists() else lock.resolve()
    return hashlib.sha256(f"{socket.gethostname()}:{place}".encode()).hexdigest()[:16]


def allocate(resolved: ResolvedConfig, cluster: Cluster | None = None) -> Resources:
    settings, profile = resolved.settings, resolved.profile
    device = choose_device(settings)
    on_gpu = device.type == "cuda"
    room, threads = divide_cpus(on_gpu, profile.spaces.is_image)
    if cluster:
        room = max(1, min(room, cluster.cpus_here) + cluster.cpus_elsewhere)
        if settings.redis_url and is_local(settings.redis_url) and not is_local(f"//{cluster.ip}"):
            raise DrqnError("With --address, --redis-url needs a host that all nodes can reach.")
    memory = usable_memory()
    if not cluster:  # replay may take half of the memory, and the other processes need some
        room = max(1, min(room, memory // 4 // actor_bytes(settings)))
    settings = with_actors(settings, room, profile.step_seconds, on_gpu)
    check_working_memory(profile.spaces, settings, memory)
    space = memory, "this machine has"
    if settings.redis_url and (free := check_server(settings.redis_url, run_id(resolved.folder))):
        space = free, "that Redis has free"
    exact = "replay_steps" in resolved.given
    cap = replay_cap(settings, replay_step_bytes(profile, settings), *space, exact)
    return Resources(settings, str(device), threads, cap, cluster.ip if cluster else None)
