"""The process that owns a run's Redis, Ray and temporary files.

It reads an order from a socket, answers with the addresses, and removes everything once the driver
has ended, so not even SIGKILL leaves anything behind. If it is killed itself, the driver does so.
"""

import json
import logging
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import quote

import psutil

from ..common.errors import describe

REDIS_START_SECONDS = 20
RESTART_SECONDS, LOOK_SECONDS = 0.5, 1
OBJECT_STORE_BYTES = 500_000_000  # only checkpoints pass through it


def _free_port(ip: str) -> int:
    with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as trial:
        trial.bind((ip, 0))
        return int(trial.getsockname()[1])


def _keep_running(program: str, config: str, ends: SimpleQueue[str]) -> None:
    """Restarts Redis whenever it ends. The password goes in by a pipe."""
    # From release 7.2 on, it exits if the locale that SSH passed on is not installed.
    variables = os.environ | {"LC_ALL": "C"}
    while True:
        ended = subprocess.run(
            [program, "-"], input=config, env=variables, capture_output=True, errors="replace"
        )
        ends.put(f"{ended.stdout} {ended.stderr}"[-300:])
        time.sleep(RESTART_SECONDS)


def start_redis(program: str, password: str, ip: str | None, scratch: Path) -> str:
    """Starts Redis on a private socket, and on a TCP port if there is an `ip`. Returns its URL."""
    path, port = scratch / "redis.sock", _free_port(ip) if ip else 0
    config = (
        f"port {port}\nbind {ip or '127.0.0.1'}\nunixsocket {path}\nunixsocketperm 700\n"
        f'requirepass {password}\nsave ""\nappendonly no\ndir {scratch}\nloglevel warning\n'
    )
    ends: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_keep_running, args=(program, config, ends), daemon=True).start()
    deadline = time.monotonic() + REDIS_START_SECONDS
    while not path.exists():
        if not ends.empty():
            raise RuntimeError(f"{program} ended with: {ends.get()}")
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

    # A private Ray needs no autoscaler, dashboard or log reader, and each takes a second to start.
    with suppress(ImportError):  # the name is private; without it, they start and sit idle
        from ray._private.node import Node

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


def _end(processes: Iterable[psutil.Process]) -> None:
    killed = []
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
            killed.append(process)
    psutil.wait_procs(killed, timeout=1)


def end_session(leader: int) -> None:
    """Ends all that a supervisor started. Orphans and Ray's process groups stay in its session."""

    def belongs(process: psutil.Process) -> bool:
        with suppress(OSError):
            return process.pid != os.getpid() and os.getsid(process.pid) == leader
        return False

    for _ in range(2):  # and any that was born meanwhile
        _end(filter(belongs, psutil.process_iter()))


def _outlive(driver: psutil.Process, link: socket.socket) -> None:
    """Waits until the driver takes leave or dies. If it dies, so does all that it has started.

    That may be an environment's fork, which holds the driver's end of the socket and its lock.
    """
    born, offspring = psutil.Process().create_time(), set[psutil.Process]()
    while os.getppid() == driver.pid and not select.select([link], [], [], LOOK_SECONDS)[0]:
        with suppress(psutil.Error):
            new = {child for child in driver.children(True) if child.create_time() >= born}
            offspring = {process for process in offspring | new if process.is_running()}
    with suppress(OSError):
        if link.recv(1, socket.MSG_DONTWAIT):
            return
    _end(offspring - {psutil.Process()})


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    driver, link = psutil.Process(os.getppid()), socket.socket(fileno=int(sys.argv[1]))
    link.set_inheritable(False)
    line = link.makefile("rw")
    order, answer = json.loads(line.readline()), {}
    scratch = Path(order["scratch"])
    scratch.mkdir(0o700)
    try:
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
        _outlive(driver, link)
    finally:
        _end(psutil.Process().children(recursive=True))
        end_session(os.getpid())
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)  # ourselves, before Redis is started again


if __name__ == "__main__":
    main()
