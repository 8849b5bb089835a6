"""Whole runs through Ray and Redis."""

import csv
import os
import re
from pathlib import Path

import psutil
import pytest
from runner import last_row

import drqn
from drqn.cli.main import main
from drqn.distributed.cluster import connected_to_ray, ray_is_running
from drqn.distributed.services import private_services

RECALL = {
    "env": "toy_envs:Recall-v0",
    "env_kwargs": {"delay": 5},
    "hidden_size": 64,
    "total_steps": 16_000,
    "epsilon_steps": 10_000,
    "replay_ratio": 4,
    "eval_episodes": 200,
    "num_actors": 2,
}


@pytest.fixture(scope="module", autouse=True)
def _callers_ray():
    """The runs share it, which also spares each the seconds of starting its own."""
    before, token = psutil.Process().children(), os.environ.get("RAY_AUTH_TOKEN")
    with private_services(redis=False, ray=True) as ours, connected_to_ray(ours.ray_address):
        yield
        assert ray_is_running()
    assert psutil.Process().children() == before
    assert os.environ.get("RAY_AUTH_TOKEN") == token


def test_a_private_ray_is_told_to_leave_its_actors_gpus_alone_before_they_start():
    import ray

    name = "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"
    assert ray.get(ray.remote(lambda: os.environ.get(name)).remote(), timeout=60) == "1"


def test_two_actors_teach_an_lstm_a_memory_task():
    result = drqn.train(**RECALL, core="lstm")
    assert result.eval_return_mean > 0.95  # without memory, 0.25
    assert result.replay_ratio == pytest.approx(4, rel=0.03)


def test_two_actors_feed_an_on_policy_learner():
    """Small steps and much entropy, or the policy may drop an action before it has paid."""
    task = {"env": RECALL["env"], "env_kwargs": {"delay": 0}, "eval_episodes": 200}
    sizes = {"hidden_size": 32, "batch_size": 240, "learning_rate": 0.001, "total_steps": 12_000}
    result = drqn.train(**task, **sizes, algorithm="ppo", entropy_bonus=0.2, num_actors=2)
    assert result.eval_return_mean > 0.6  # chance is 0.25
    assert result.replay_ratio == pytest.approx(4, rel=0.1)


def test_an_environment_that_keeps_failing_ends_the_run_with_the_cause_and_a_checkpoint():
    fragile = {"env": "toy_envs:Fragile-v0", "env_kwargs": {"steps": 1100}}
    with pytest.raises(
        drqn.DrqnError, match=r"Actor 0 failed \(RuntimeError: the boiler.*3 faults"
    ):
        drqn.train(**fragile, run_dir="run", num_actors=1, envs_per_actor=4, replay_ratio=0.5)
    assert "toy_envs.py" in Path("run/error.log").read_text()
    assert drqn.evaluate("run", episodes=1).env_steps > 10_000


def test_with_too_few_cpus_in_a_cluster_it_says_so_and_trains_on_those_there(capsys, monkeypatch):
    import ray  # only once it has been told to be quiet

    from drqn.distributed import placement, ray_runner

    greedy = placement.anywhere()
    greedy.options["num_cpus"] = ray.cluster_resources()["CPU"]
    monkeypatch.setattr(ray_runner, "anywhere", lambda: greedy)
    monkeypatch.setattr(ray_runner, "PLACING_SECONDS", 0)
    result = drqn.train(env="CartPole-v1", address="auto", num_actors=2, total_steps=4000)
    assert result.updates > 0
    assert last_row(result.run_dir)["live_actors"] == 1
    assert "of 2 actors wait for a free CPU" in capsys.readouterr().err


def test_scaling_holds_the_ratio_and_writes_its_table_and_plot(capsys):
    flags = "--env CartPole-v1 --replay-ratio 2 --learning-starts 0 --envs-per-actor 8 --out here"
    assert main(f"scale --actors 2 --warm-up 1 --measure 2 {flags}".split()) == 0
    with Path("here/scale.csv").open() as file:
        (two,) = csv.DictReader(file)
    assert two["live_actors"] == "2"
    assert float(two["replay_ratio"]) == pytest.approx(2, rel=0.4)
    assert float(two["redis_out_mb_per_second"]) > 0
    assert capsys.readouterr().out == Path("here/scale.md").read_text()
    assert Path("here/scale.png").read_bytes().startswith(b"\x89PNG")


def test_the_manuals_python_example_runs():
    manual = (Path(__file__).parents[1] / "docs" / "usage.md").read_text("utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert names["result"].updates > 0
    assert names["terminated"] or names["truncated"]
