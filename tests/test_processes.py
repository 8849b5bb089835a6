"""What a run's processes expose, and that none of them outlives the driver."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import drqn
from drqn.common.networks.pretrained import read_weights
from drqn.common.settings import Settings
from drqn.launch.redis_binary import redis_server

TRAIN = [sys.executable, "-m", "drqn", "train"]
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
SEALED = ["unshare", "--map-root-user", "--net"]


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def last_row(run_dir):
    path = Path(run_dir, "metrics.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return json.loads(lines[-1]) if lines else {"env_steps": 0, "updates": 0}


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))


@contextmanager
def running(run_dir):
    """A slow run in a process group of its own, as a shell would start it."""
    flags = [
        "--env",
        "toy_envs:Stamped-v0",
        "--env-dir",
        Path(__file__).parent,
        "--run-dir",
        run_dir,
    ]
    flags += ["--env-kwargs", '{"delay": 0.002}', "--num-actors", "1", "--hidden-size", "8"]
    flags += ["--learning-starts", "0", "--log-interval", "1", "--replay-ratio", "0.1"]
    driver = psutil.Popen(
        [*TRAIN, *flags],
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: last_row(run_dir)["updates"] or driver.poll() is not None, 120)
        assert driver.poll() is None
        yield driver
    finally:
        if driver.poll() is None:
            driver.kill()
            driver.wait()


@pytest.fixture(scope="module")
def bystander(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("bystander")
    with running(run_dir) as driver:
        yield driver, run_dir


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_driver_and_a_second_run_goes_on(bystander, number):
    with running("run") as driver:
        family = driver.children(recursive=True)
        (redis,) = (process for process in family if process.name().startswith("redis"))
        scratch = Path(redis.cwd())
        os.killpg(driver.pid, number)
        assert driver.wait(60) == (130 if number == signal.SIGINT else -number)
    assert len(family) >= 7  # the keeper, Redis, Ray's own and the three roles
    wait_until(lambda: not alive(family) and not scratch.exists(), 10)
    if number != signal.SIGKILL:
        assert drqn.evaluate("run", episodes=1).env_steps == last_row("run")["env_steps"]
    steps = last_row(bystander[1])["env_steps"]
    wait_until(lambda: last_row(bystander[1])["env_steps"] > steps, 30)


def test_services_listen_privately_with_secrets_that_no_command_line_shows(bystander):
    driver, _ = bystander
    family = [driver, *driver.children(recursive=True)]
    listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
    assert listening
    assert set(listening) <= LOOPBACK
    (redis,) = (process for process in family if process.name().startswith("redis"))
    assert not redis.net_connections()
    assert Path(redis.cwd()).stat().st_mode & 0o077 == 0
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect(f"{redis.cwd()}/redis.sock")
        stranger.sendall(b"DBSIZE\r\n")
        assert stranger.recv(100).startswith(b"-NOAUTH")
    (raylet,) = (process for process in family if process.name() == "raylet")
    assert raylet.environ()["RAY_AUTH_MODE"] == "token"
    assert re.fullmatch("[0-9a-f]{64}", raylet.environ()["RAY_AUTH_TOKEN"])
    commands = " ".join(word for process in family for word in process.cmdline())
    assert not re.search(r"[0-9a-f]{64}", commands)  # the form of both secrets


def can_trace():
    tools = all(map(shutil.which, ("strace", "unshare", "ip")))
    return tools and subprocess.run([*SEALED, "true"], check=False).returncode == 0


@pytest.mark.skipif(not can_trace(), reason="needs strace, iproute2 and network namespaces")
def test_a_default_run_touches_no_address_but_loopback():
    redis_server(), read_weights(Settings().resnet_weights)  # fills the caches
    trace = "ip link set lo up && exec strace --seccomp-bpf -f -qq -s 0 -o trace"
    trace += ' -e trace=bind,connect,sendto,sendmsg,sendmmsg "$@"'
    flags = ["--total-steps", "2000", "--learning-starts", "1500", "--envs-per-actor", "4"]
    flags += ["--eval-episodes", "1", "--eval-max-steps", "20", "--run-dir", "run"]
    subprocess.run([*SEALED, "sh", "-c", trace, "sh", *TRAIN, *flags], check=True, timeout=300)
    calls = Path("trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses
    assert addresses <= LOOPBACK
    assert "htons(53)" not in calls  # nor a look-up through a local resolver
    assert last_row("run")["updates"] > 0
