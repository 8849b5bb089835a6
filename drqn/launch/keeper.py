"""The process that owns a run's Redis, Ray and temporary files.

It reads an order from a socket, answers with the addresses, and removes everything when the socket
closes. The kernel closes it however the driver ends, so not even SIGKILL leaves anything behind.
"""

import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import quote

import psutil

from ..common.errors import describe

REDIS_START_SECONDS = 20
RESTART_SECONDS = 0.5
OBJECT_STORE_BYTES = 500_000_000  # only checkpoints pass through it


def _free_port(ip: str) -> int:
    with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as trial:
        trial.bind((ip, 0))
        return int(trial.getsockname()[1])


def _keep_running(program: str, config: str) -> None:
    """Restarts Redis whenever it ends. The password goes in by a pipe."""
    while True:
        subprocess.run([program, "-"], input=config.encode(), stdout=subprocess.DEVNULL)
        time.sleep(RESTART_SECONDS)


def start_redis(program: str, password: str, ip: str | None, scratch: Path) -> str:
    """On a socket in a private folder, and on a TCP port only if there is an `ip`."""
    path, port = scratch / "redis.sock", _free_port(ip) if ip else 0
    config = (
        f"port {port}\nbind {ip or '127.0.0.1'}\nunixsocket {path}\nunixsocketperm 700\n"
        f'requirepass {password}\nsave ""\nappendonly no\ndir {scratch}\nloglevel warning\n'
    )
    threading.Thread(target=_keep_running, args=(program, config), daemon=True).start()
    deadline = time.monotonic() + REDIS_START_SECONDS
    while not path.exists():
        if time.monotonic() > deadline:
            raise RuntimeError(f"{program} did not start")
        time.sleep(0.01)
    if ip:
        return f"redis://:{password}@{f'[{ip}]' if ':' in ip else ip}:{port}"
    return f"unix://:{password}@{quote(str(path))}"


def start_ray(scratch: Path) -> str:
    # A Ray head probes cloud metadata addresses unless this file is in its home folder.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ["HOME"] = str(scratch)
    import ray
    from ray._private.node import Node

    # A private Ray needs no autoscaler, dashboard or log reader, and each takes a second to start.
    for helper in ("start_monitor", "start_api_server", "start_log_monitor"):
        setattr(Node, helper, lambda *_, **__: None)
    ray.init(
        address="local",
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=str(scratch / "ray"),  # not scratch itself: Ray opens this to all users
    )
    return str(ray.get_runtime_context().gcs_address)


def end_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(psutil.Process().children(), timeout=10)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    driver = socket.socket(fileno=int(sys.argv[1]))
    driver.set_inheritable(False)
    line = driver.makefile("rw")
    # Not under TMPDIR, which may be too long for the socket paths inside.
    scratch = Path(mkdtemp(prefix="drqn-", dir="/tmp"))
    try:
        order, answer = json.loads(line.readline()), {}
        try:
            if order["redis"]:
                answer["redis"] = start_redis(
                    order["redis"], order["password"], order["ip"], scratch
                )
            if order["ray"]:
                answer["ray"] = start_ray(scratch)
        except Exception as error:
            answer["error"] = describe(error)
        print(json.dumps(answer), file=line, flush=True)
        line.read()
    finally:
        end_descendants()
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)  # ourselves, and any grandchild that was born meanwhile


if __name__ == "__main__":
    main()
