import json
import time
from functools import partial

import pytest
import torch
from rig import small

from drqn.cli.main import main
from drqn.common.networks.accelerated import accelerate
from drqn.common.networks.network import Network
from drqn.common.timers import Stopwatch, count_bytes, timed
from drqn.common.types import Spaces
from drqn.reports.bench import STAGES, Bench, StageRate
from drqn.reports.scaling import Measurement
from drqn.tools import bench
from drqn.tools.ceilings import count_operations


def whole(steps_per_second, busiest):
    others = "updates_per_second replay_ratio weight_lag redis_in_mb_per_second"
    unused = dict.fromkeys([*others.split(), "redis_out_mb_per_second", "actors", "live_actors"], 1)
    return Measurement(steps_per_second=steps_per_second, bottleneck=busiest, **unused)


def test_time_inside_a_timed_function_is_not_charged_to_its_caller(monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    @timed("a")
    def outer():
        now[0] += 1
        return inner(b"abc") + inner(b"d")

    @timed("b")
    def inner(message):
        now[0] += 10
        count_bytes("b", len(message))
        return message

    with (watch := Stopwatch(lambda: None)):
        assert outer() == b"abcd"
    outer()  # which nobody times
    assert (watch.seconds, watch.carried) == ({"a": 1, "b": 20}, {"b": 4})


@pytest.mark.parametrize("width", [16, 512])
def test_an_lstms_products_are_counted_however_it_runs(width):
    core = accelerate(Network(Spaces((3,), 2), small(hidden_size=width))).core
    inputs, state = torch.ones(5, 3, width), torch.zeros(3, 2 * width)
    assert count_operations(lambda: core(inputs, None, state)) == 2 * 15 * 8 * width**2


def test_the_products_of_cudnns_lstm_are_counted_too():
    inputs, state = torch.empty(5, 3, 16, device="meta"), torch.empty(1, 3, 16, device="meta")
    weights = list(torch.nn.LSTM(16, 16, device="meta").parameters())
    layout = 2, 16, 0, 1, False, 0.0, False, False, [], None
    step = partial(torch.ops.aten._cudnn_rnn, inputs, weights, 4, None, state, state, *layout)
    assert count_operations(step) == 2 * 15 * 8 * 16**2


@pytest.mark.parametrize(
    ("cpus", "role", "stage"), [(2, None, "update"), (16, "actor", "emulator")]
)
def test_the_bottleneck_is_the_busiest_roles_unless_all_cpus_are_full(cpus, role, stage):
    rates = dict.fromkeys(STAGES, 100_000) | {"emulator": 2_000, "update": 1_000}
    stages = [StageRate(name, rate, 2 * rate) for name, rate in rates.items()]
    found = Bench.of(stages, whole(1_200, "actor"), cpus, on_gpu=False)
    assert (found.busiest_role, found.bottleneck) == (role, stage)
    assert found.whole.ceiling == pytest.approx(cpus / 0.00155)
    assert found.actor.steps_per_second == pytest.approx(1 / 0.00053)
    assert f"Bottleneck: {stage}" in str(found)


def test_bench_finds_a_slow_environment(monkeypatch, capsys):
    """The whole is timed as by `drqn scale`, whose test starts Ray."""
    monkeypatch.setattr(bench, "trial", lambda *_: whole(400, "actor"))
    task = ["--env", "toy_envs:Stamped-v0", "--env-kwargs", '{"delay": 0.004, "lengths": [30]}']
    sizes = "--learning-starts 0 --envs-per-actor 4 --weight-interval 1 --hidden-size 8"
    assert main(["bench", *task, *sizes.split(), "--measure", "2", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [stage["name"] for stage in found["stages"]] == list(STAGES)
    assert all(stage["steps_per_second"] and stage["ceiling"] for stage in found["stages"])
    assert found["bottleneck"] == "emulator"
    assert found["stages"][0]["ceiling"] < 1000
