"""Connections to Ray: to a run's private one, or to the cluster of --address."""

import atexit
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

from ..common.errors import DrqnError, describe
from .services import QUIET_RAY

# A cluster has its own token, which `ray up` leaves in ~/.ray/auth_token.
JOINING = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
LEAVING_SECONDS = 5


class Cluster(NamedTuple):
    """The nodes of a Ray cluster, as the driver finds them."""

    ip: str  # of this node, on the network that the nodes share
    cpus_here: int
    cpus_elsewhere: int


def ray_is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _connection(address: str, **options: Any) -> Iterator[None]:
    """A connection to Ray that leaves the caller's signal handlers as they were."""
    import ray

    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, **options)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
        yield
    finally:
        leaving = threading.Thread(target=ray.shutdown, daemon=True)  # it waits for a dead Ray
        leaving.start()
        leaving.join(LEAVING_SECONDS)
        if leaving.is_alive():
            atexit.unregister(ray.shutdown)


def import_quietly() -> None:
    with _environment(QUIET_RAY):
        import_module(".ray_runner", __package__)


@contextmanager
def _as_one_machine() -> Iterator[None]:
    """Keeps a Ray that was imported before QUIET_RAY was set from seeking an outside address."""
    import_module("ray")
    constants = getattr(sys.modules.get("ray._private.ray_constants"), "__dict__", {})  # private
    before = dict(constants)
    constants["ENABLE_RAY_CLUSTER"] = False
    try:
        yield
    finally:
        constants.update(before)


def vital_addresses() -> dict[str, str]:
    """The addresses of the two processes of Ray's without which this one can do nothing."""
    import ray

    context = ray.get_runtime_context()
    (node,) = (node for node in ray.nodes() if node["NodeID"] == context.get_node_id())
    raylet = f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}"
    return {"GCS": context.gcs_address, "raylet": raylet}


@contextmanager
def connected_to_ray(address: str) -> Iterator[None]:
    """A connection to a private Ray on this machine."""
    loopback = _connection(address, _node_ip_address="127.0.0.1")
    with _environment(QUIET_RAY), _as_one_machine(), loopback:
        yield


@contextmanager
def joined(address: str | None) -> Iterator[Cluster | None]:
    """The cluster at `address`, if any. A caller who is connected already stays so."""
    with ExitStack() as stack:
        if address and not ray_is_running():
            mode = {"RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", "token")}
            stack.enter_context(_environment(JOINING | mode))
            try:
                check_reachable(address)
                stack.enter_context(_connection(address))
            except Exception as error:  # Ray's errors here share no base class
                raise DrqnError(
                    f"Could not join the Ray cluster at --address {address} ({describe(error)})."
                ) from None
        yield _survey() if address else None


def check_reachable(address: str) -> None:
    """Raises OSError at once for a wrong address, which Ray would keep trying for minutes."""
    if address != "auto":
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()


def _survey() -> Cluster:
    import ray

    nodes = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
    here = nodes.pop(ray.get_runtime_context().get_node_id())
    cpus = [int(node["Resources"].get("CPU", 0)) for node in (here, *nodes.values())]
    return Cluster(here["NodeManagerAddress"], cpus[0], sum(cpus[1:]))
