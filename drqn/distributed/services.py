"""The driver's side of a run's private Redis and Ray."""

import json
import os
import secrets
import shutil
import site
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ..common.errors import DrqnError
from .redis_binary import redis_server
from .supervisor import end_session

START_SECONDS = 180
STOP_SECONDS = 20

# Ray reads these once, when it is imported: bind loopback, report nothing, demand a token.
QUIET_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one for the process, since Ray caches it
    "RAY_gcs_rpc_server_reconnect_timeout_s": "1000000",  # after which it would end our process
}
# The learner sees the driver's GPUs. Ray reads this when it starts an actor, so before any call.
KEEP_GPUS = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}


@dataclass(frozen=True, slots=True, repr=False)
class Services:
    """The addresses of a run's private Redis and Ray, and the process that owns them."""

    redis_url: str | None
    ray_address: str | None
    supervisor: subprocess.Popen[bytes]

    def check(self) -> None:
        if self.supervisor.poll() is not None:
            raise DrqnError("The process that keeps Redis and Ray has died.")


@contextmanager
def private_services(
    redis: bool, ray: bool, ip: str | None = None, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[Services]:
    """Starts Redis and Ray. Redis listens on `ip`, for a cluster, or else on no network at all."""
    program = redis and redis_server()
    scratch = f"/tmp/drqn-{secrets.token_hex(6)}"  # TMPDIR may be too long for the sockets inside
    order = {"redis": program, "password": secrets.token_hex(32), "ip": ip, "ray": ray}
    ours, theirs = socket.socketpair()
    with theirs:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.supervisor", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            # Ray would lower every worker's priority, and we want only the actors' lowered.
            env=os.environ | QUIET_RAY | KEEP_GPUS | {"RAY_worker_niceness": "0"} | _search_paths(),
            start_new_session=True,  # out of reach of Ctrl-C, so that the driver can still save
        )
    try:
        answer = _ask(ours, order | {"scratch": scratch}, meanwhile)
        yield Services(answer.get("redis"), answer.get("ray"), supervisor)
    finally:
        with suppress(OSError):
            ours.send(b"\n")  # takes leave
        ours.close()
        _reap(supervisor, scratch)


def _search_paths() -> dict[str, str]:
    """The variables by which Ray's processes, with another HOME, import what the driver can."""
    paths = os.pathsep.join(path for path in sys.path if path)
    return {"PYTHONPATH": paths, "PYTHONUSERBASE": site.getuserbase()}


def _ask(
    supervisor: socket.socket, order: dict[str, str | bool | None], meanwhile: Callable[[], object]
) -> dict[str, str]:
    supervisor.settimeout(START_SECONDS)
    try:
        with supervisor.makefile("rw") as line:
            print(json.dumps(order), file=line, flush=True)
            meanwhile()
            answer: dict[str, str] = json.loads(line.readline())
    except (OSError, ValueError):
        answer = {"error": "no answer"}
    if "error" in answer:
        raise DrqnError(f"Could not start Redis and Ray ({answer['error']}).")
    return answer


def _reap(supervisor: subprocess.Popen[bytes], scratch: str) -> None:
    with suppress(subprocess.TimeoutExpired):
        supervisor.wait(STOP_SECONDS)
    end_session(supervisor.pid)  # in case the supervisor itself was killed
    shutil.rmtree(scratch, ignore_errors=True)
