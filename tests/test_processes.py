"""What a run's processes expose, and that none of them outlives the driver."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from runner import TRAIN, alive, await_learning, last_row, named, starting, wait_until

from drqn.common.config.settings import Settings
from drqn.common.networks.encoders.pretrained import read_weights
from drqn.distributed.redis_binary import redis_server
from drqn.runs.folder import RunFolder

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
SEALED = ["unshare", "--map-root-user", "--net"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three at once, which the tests end one by one. The last has more actors than CPUs, and an
    environment that only its own folder holds.
    """
    root = tmp_path_factory.mktemp("runs")
    shutil.copy(Path(__file__).with_name("toy_envs.py"), root / "my_envs.py")
    crowded = ["--env", "my_envs:Stamped-v0", "--env-dir", root, "--num-actors", "2"]
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    folders = [root / name for name in ("killed", "shut down", "a b's $run")]
    with (
        starting(folders[0]) as first,
        starting(folders[1]) as second,
        starting(folders[2], *crowded, prefix=one_cpu) as third,
    ):
        pairs = list(zip((first, second, third), folders, strict=True))
        for pair in pairs:
            await_learning(*pair)
        yield pairs


def end(driver, send):
    """The driver's status, once nothing of its run is left."""
    family = driver.children(recursive=True)
    assert len(family) >= 7  # the supervisor, Redis, Ray's own and the three roles
    scratch = Path(named(driver, "redis-server")[0].cwd())
    send(family)
    status = driver.wait(30)
    wait_until(lambda: not alive(family) and not scratch.exists(), 10)
    return status


def test_services_listen_privately_with_secrets_that_no_command_line_shows(runs):
    driver, _ = runs[0]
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


def test_no_process_outlives_a_killed_driver_and_other_runs_go_on(runs):
    (driver, _), *others = runs
    assert end(driver, lambda _: os.killpg(driver.pid, signal.SIGKILL)) == -signal.SIGKILL
    steps = {run_dir: last_row(run_dir)["env_steps"] for _, run_dir in others}
    wait_until(lambda: all(last_row(run)["env_steps"] > then for run, then in steps.items()), 30)
    assert not any(last_row(run_dir)["faults"] for run_dir in steps)


def test_a_shutdown_that_signals_every_process_at_once_still_saves(runs):
    driver, run_dir = runs[1]
    wait_until(lambda: last_row(run_dir)["updates"] > 30, 30)
    status = end(driver, lambda family: [process.terminate() for process in (driver, *family)])
    saved = RunFolder(run_dir).latest_checkpoint()
    assert status == -signal.SIGTERM
    assert saved.header.progress.env_steps == last_row(run_dir)["env_steps"]
    assert saved.tensors["optimizer/projection.0.bias/step"] > 0


def test_ctrl_c_saves_a_run_that_evaluates_later_from_another_folder(runs):
    driver, run_dir = runs[2]
    assert end(driver, lambda _: os.killpg(driver.pid, signal.SIGINT)) == 130
    command = [sys.executable, "-m", "drqn", "eval", run_dir, "--json"]
    result = json.loads(subprocess.check_output(command, timeout=60))
    assert (result["env_steps"], result["lengths"][0]) == (last_row(run_dir)["env_steps"], 7)


def can_trace():
    tools = all(map(shutil.which, ("strace", "unshare", "ip")))
    return tools and subprocess.run([*SEALED, "true"], check=False).returncode == 0


@pytest.mark.skipif(not can_trace(), reason="needs strace, iproute2 and network namespaces")
def test_a_default_run_touches_no_address_but_loopback():
    redis_server(), read_weights(Settings().resnet_weights)  # fills the caches
    trace = "ip link set lo up && exec strace --seccomp-bpf -f -qq -s 0 -o trace"
    trace += ' -e trace=bind,connect,sendto,sendmsg,sendmmsg "$@"'
    flags = ["--total-steps", "600", "--learning-starts", "500", "--envs-per-actor", "4"]
    flags += ["--batch-size", "4", "--replay-ratio", "1"]
    flags += ["--eval-episodes", "1", "--eval-max-steps", "20", "--run-dir", "run"]
    subprocess.run([*SEALED, "sh", "-c", trace, "sh", *TRAIN, *flags], check=True, timeout=300)
    calls = Path("trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses
    assert addresses <= LOOPBACK
    assert "htons(53)" not in calls  # nor a look-up through a local resolver
    assert last_row("run")["updates"] > 0
