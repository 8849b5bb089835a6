"""What drqn assumes of Redis, torch, the operating system and the user's own parts."""

import os
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch
from rig import opinionated_network, small
from runner import wait_until

import drqn
from drqn.actors.environments.factory import find_env
from drqn.actors.profile import profile_env
from drqn.cli.main import main
from drqn.common.networks.accelerated import stepped_lstm
from drqn.common.networks.encoders import int8
from drqn.common.types import Progress, Spaces
from drqn.distributed import redis_binary, worker
from drqn.distributed.services import private_services
from drqn.replay_server.external_redis import check_server
from drqn.replay_server.monitor import RedisMonitor
from drqn.replay_server.store import Address, Key, Store
from drqn.runs.folder import RunFolder
from drqn.training.memory import check_working_memory, replay_step_bytes
from drqn.training.resources import run_id

BRIEF = {"serial": True, "hidden_size": 8, "total_steps": 600, "eval_episodes": 0, "num_envs": 2}
BRIEF |= {"run_dir": "run", "learning_starts": 0, "batch_size": 2, "replay_ratio": 0.5}


def test_redis_starts_whatever_the_locale(monkeypatch):
    monkeypatch.setenv("LC_ALL", "xx_XX.UTF-8")
    with private_services(redis=True, ray=False) as services:
        assert check_server(services.redis_url)


def pretend_redis(monkeypatch, script):
    Path("redis-server").write_text(f"#!/bin/sh\n{script}")
    Path("redis-server").chmod(0o700)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")


def test_a_redis_that_fails_to_start_gives_its_own_reason(monkeypatch):
    pretend_redis(monkeypatch, "echo no room on the ark; exit 1")
    with pytest.raises(drqn.DrqnError, match="no room on the ark"):
        private_services(redis=True, ray=False).__enter__()


def test_a_redis_on_path_that_is_too_old_is_passed_over(monkeypatch):
    pretend_redis(monkeypatch, "echo Redis server v=4.0.9 sha=00000000:0")
    monkeypatch.setattr(redis_binary, "user_cache_path", lambda _: Path("cache"))
    monkeypatch.setattr(redis_binary, "_install", lambda prefix: prefix.mkdir())
    assert redis_binary.redis_server() == "cache/redis/bin/redis-server"


@contextmanager
def own_redis(*options):
    path = Path(f"/tmp/test-redis-{os.getpid()}.sock")
    command = [redis_binary.redis_server(), "--port", "0", "--unixsocket", path, "--save", ""]
    server = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)
    try:
        wait_until(path.exists, 20)
        yield f"unix://{path}"
    finally:
        server.terminate()
        server.wait()


def test_a_sharded_redis_is_refused():
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        unused_port = str(trial.getsockname()[1])
    sharded = ["--cluster-enabled", "yes", "--bind", "127.0.0.1", "--cluster-port", unused_port]
    with own_redis(*sharded) as url, pytest.raises(drqn.DrqnError, match="in cluster mode"):
        check_server(url)


def test_the_keys_that_a_killed_run_left_do_not_keep_it_from_resuming():
    with own_redis("--maxmemory", "12mb") as url:
        drqn.train(env="CartPole-v1", **BRIEF, redis_url=url)
        address = Address(url, run_id(RunFolder("run")))
        with closing(RedisMonitor(address)) as watch:
            watch.open(Progress())
            store = Store(address)
            for chunk in range(850):
                store.redis.hset(store.key(Key.CHUNKS), chunk, bytes(10_000))
            resumed = drqn.train(run_dir="run", total_steps=1000, redis_url=url, replay_bytes="6MB")
    assert resumed.env_steps == 1024


def test_weights_that_redis_cannot_carry_are_refused_before_the_start(monkeypatch):
    monkeypatch.setattr("drqn.training.start.MOST_BYTES", 1000)
    with pytest.raises(drqn.DrqnError, match="more than Redis carries"):
        drqn.train(env="CartPole-v1", **BRIEF)
    assert not Path("run").exists()


def test_only_linux_is_asked_for_the_priorities_of_threads(monkeypatch):
    monkeypatch.setattr(worker, "os", system := mock.Mock())
    monkeypatch.setattr(worker, "sys", mock.Mock(platform="darwin"))
    worker.lower_priority()
    assert system.method_calls == [mock.call.nice(5)]


def test_windows_gets_advice(monkeypatch, capsys):
    monkeypatch.setattr("drqn.common.startup.sys", mock.Mock(platform="win32"))
    assert main(["train"]) == 1
    assert "WSL" in capsys.readouterr().err


@pytest.fixture
def without_private_operators():
    checks = int8.has_byte_kernels, stepped_lstm.can_pack

    @contextmanager
    def hiding():
        with mock.patch.multiple(torch.ops, onednn=None, mkldnn=None):
            for check in checks:
                check.cache_clear()
            yield

    yield hiding
    for check in checks:
        check.cache_clear()


def test_the_integer_resnet_is_the_same_without_torchs_private_operators(without_private_operators):
    settings = small(env="toy_envs:Noise-v0", encoder="resnet18", resnet_int8=True)
    frames = torch.from_numpy(profile_env(find_env(settings.env), settings, 16).sample)
    assert int8.has_byte_kernels() == bool(torch.cpu.get_capabilities().get("avx2"))
    expected = opinionated_network(settings).features(frames)
    x = torch.arange(6, dtype=torch.bfloat16).view(2, 3)
    with without_private_operators():
        assert torch.equal(opinionated_network(settings).features(frames), expected)
        assert stepped_lstm._multiplier(x, 2)(x.float()).tolist() == [[5, 14], [14, 50]]
        assert (int8.has_byte_kernels(), stepped_lstm.can_pack()) == (False, False)


def test_a_private_ray_starts_without_rays_private_names():
    script = (
        "import sys, pathlib, unittest.mock as mock, ray\n"
        "from drqn.distributed import cluster, supervisor\n"
        "sys.modules['ray._private.node'] = sys.modules['ray._private.ray_constants'] = None\n"
        "ray.init, ray.get_runtime_context = mock.Mock(), mock.Mock()\n"
        "supervisor.start_ray(pathlib.Path.cwd())\n"
        "with cluster.connected_to_ray('nowhere'): print(ray.init.call_count)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"


def test_a_serial_run_and_evaluation_take_one_thread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", setting := mock.Mock())
    drqn.train(env="awkward:Bytes", **BRIEF | {"eval_episodes": 1})
    assert [call.args[0] for call in setting.call_args_list] == [1, 8, 1, 8]


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"core": "own_parts:Noisy"}, "is random"),
        ({"core": "own_parts:Complex"}, "complex weights"),
        ({"encoder": "own_parts:Mixing"}, "mixes the rows"),
    ],
)
def test_a_part_that_cannot_train_is_refused_before_the_start(part, words):
    with pytest.raises(drqn.DrqnError, match=words):
        drqn.train(env="CartPole-v1", **BRIEF, **part)
    assert not Path("run").exists()


def test_an_encoder_may_convolve_in_three_dimensions():
    assert drqn.train(env="toy_envs:Noise-v0", encoder="own_parts:volume", **BRIEF).updates


def test_the_estimate_of_replays_size_counts_an_own_cores_state():
    settings = small(core="own_parts:Roomy", trace_length=16)
    found = profile_env(find_env(settings.env), settings, 16)
    more = replay_step_bytes(found, settings) - replay_step_bytes(
        found, replace(settings, core="gru")
    )
    assert more > 2 * 9_000 / settings.chunk_length


@pytest.mark.parametrize("trace", [1, 5, 17, 34, 50, 97])
def test_on_policy_chunks_are_never_much_shorter_than_they_need_be(trace):
    length = small(algorithm="ppo", trace_length=trace).chunk_length
    assert trace % length == 0
    assert length >= min(trace, 6)


@pytest.mark.parametrize(("encoder", "gigabytes"), [("mlp", 6.6), ("resnet18", 8.4)])
def test_the_memory_check_asks_for_what_sixteen_actors_take(encoder, gigabytes):
    settings = small(encoder=encoder, serial=False, num_actors=16, num_envs=64)
    with pytest.raises(drqn.DrqnError, match="lower --num-actors"):
        check_working_memory(Spaces((36, 36, 1), 2), settings, int(gigabytes * 1e9))
    check_working_memory(Spaces((36, 36, 1), 2), settings, int(1.1 * gigabytes * 1e9))
