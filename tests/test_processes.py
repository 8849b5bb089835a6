"""What a run's processes expose, and that none of them outlives the driver."""

import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from runner import TRAIN, alive, last_row, running, wait_until

import drqn
from drqn.common.networks.pretrained import read_weights
from drqn.common.settings import Settings
from drqn.launch.redis_binary import redis_server
from drqn.runs.folder import RunFolder

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
SEALED = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def bystander(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("bystander")
    with running(run_dir) as driver:
        yield driver, run_dir


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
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


def test_a_shutdown_that_signals_every_process_at_once_still_saves():
    with running("run") as driver:
        family = driver.children(recursive=True)
        logged = last_row("run")["updates"]
        wait_until(lambda: last_row("run")["updates"] > logged + 15, 30)
        for process in (driver, *family):
            process.terminate()
        assert driver.wait(30) == -signal.SIGTERM
    wait_until(lambda: not alive(family), 10)
    saved = RunFolder("run").latest_checkpoint()
    assert saved.header.progress.env_steps == last_row("run")["env_steps"]
    assert saved.tensors["optimizer/output.weight/step"] > 0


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
