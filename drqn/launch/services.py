"""The driver's side of a run's private Redis and Ray."""

import json
import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ..common.errors import DrqnError
from .redis_binary import redis_server

START_SECONDS = 180
STOP_SECONDS = 20

# Ray reads these once, when it is imported: bind loopback, report nothing, demand a token.
QUIET_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one for the process, since Ray caches it
}


@dataclass(frozen=True, slots=True, repr=False)
class Services:
    redis_url: str | None
    ray_address: str | None


def ray_is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def private_services(redis: bool, ray: bool) -> Iterator[Services]:
    order = {"redis": redis and redis_server(), "password": secrets.token_hex(32), "ray": ray}
    ours, theirs = socket.socketpair()
    with theirs:
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.keeper", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            # Ray would lower every worker's priority, and we want only the actors' lowered.
            env=os.environ | QUIET_RAY | {"RAY_worker_niceness": "0"} | _search_paths(),
            start_new_session=True,  # out of reach of Ctrl-C, so that the driver can still save
        )
    try:
        yield _ask(ours, order)
    finally:
        with suppress(OSError):
            ours.shutdown(socket.SHUT_RDWR)
        ours.close()
        _reap(keeper)


def _search_paths() -> dict[str, str]:
    """Ray's processes have another HOME, and must still import what the driver can."""
    paths = os.pathsep.join(path for path in sys.path if path)
    return {"PYTHONPATH": paths, "PYTHONUSERBASE": site.getuserbase()}


def _ask(keeper: socket.socket, order: dict[str, str | bool]) -> Services:
    keeper.settimeout(START_SECONDS)
    try:
        with keeper.makefile("rw") as line:
            print(json.dumps(order), file=line, flush=True)
            answer = json.loads(line.readline())
    except (OSError, ValueError):
        answer = {"error": "no answer"}
    if "error" in answer:
        raise DrqnError(f"Could not start Redis and Ray ({answer['error']}).")
    return Services(answer.get("redis"), answer.get("ray"))


def _reap(keeper: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        keeper.wait(STOP_SECONDS)
    with suppress(ProcessLookupError, PermissionError):  # in case the keeper itself was killed
        os.killpg(keeper.pid, signal.SIGKILL)


@contextmanager
def connected_to_ray(address: str) -> Iterator[None]:
    """Leaves the caller's environment and signal handlers as they were."""
    before = {name: os.environ.get(name) for name in QUIET_RAY}
    on_terminate = signal.getsignal(signal.SIGTERM)
    os.environ.update(QUIET_RAY)
    import ray
    from ray._private import ray_constants

    # If the caller imported Ray first, it would look for this machine's outside address.
    clustered, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        ray.init(address, logging_level=logging.ERROR, _node_ip_address="127.0.0.1")
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
        yield
    finally:
        ray.shutdown()
        ray_constants.ENABLE_RAY_CLUSTER = clustered
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
