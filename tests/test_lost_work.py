"""Nothing is lost and nothing is left, whichever process dies and wherever the folder goes."""

import os
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from projects import BRIEF, write_project
from runner import alive, await_learning, last_row, named, running, starting, wait_until

import drqn
from drqn.distributed.runner import SerialRunner
from drqn.runs.folder import RunFolder

HERE = str(Path(__file__).parent)


def saved_updates(run_dir):
    return RunFolder(run_dir).latest_checkpoint().tensors["optimizer/projection.0.bias/step"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    with ExitStack() as stack:
        names = ("raylet", "gcs_server", "supervisor")
        drivers = {name: stack.enter_context(starting(root / name)) for name in names}
        for name, driver in drivers.items():
            await_learning(driver, root / name)
        yield root, drivers


@pytest.mark.parametrize("victim", ["raylet", "gcs_server", "supervisor"])
def test_a_run_saves_and_leaves_nothing_when_ray_or_its_supervisor_dies(runs, victim):
    driver, run_dir = runs[1][victim], runs[0] / victim
    wait_until(lambda: last_row(run_dir)["updates"] > 40, 60)
    family, (redis,) = driver.children(recursive=True), named(driver, "redis-server")
    scratch = Path(redis.cwd())
    (redis.parent() if victim == "supervisor" else named(driver, victim)[0]).kill()
    assert driver.wait(45) == 1
    wait_until(lambda: not alive(family) and not scratch.exists(), 10)
    assert saved_updates(run_dir) > 0


def test_a_saved_replay_outlasts_redis_and_fills_the_next_one():
    replay = RunFolder("run").replay
    with running("run", "--save-replay", "--checkpoint-interval", "1s") as driver:
        wait_until(lambda: replay.exists() and last_row("run")["stored_steps"] > 2000, 60)
        size = replay.stat().st_size
        named(driver, "redis-server")[0].kill()
        wait_until(lambda: last_row("run")["faults"], 60)
        assert last_row("run")["stored_steps"] > 1000
        named(driver, "redis-server")[0].kill()
        driver.terminate()
        assert driver.wait(40) == -signal.SIGTERM
    assert replay.stat().st_size >= size


def in_mid_run(monkeypatch, action):
    advance, actions = SerialRunner.advance, [action]

    def advance_then_act(runner):
        advance(runner)
        while actions:
            actions.pop()()

    write_project(".", pay=1)
    monkeypatch.setattr(SerialRunner, "advance", advance_then_act)
    return drqn.train(**BRIEF | {"total_steps": 1024}, run_dir="run")


def test_a_run_whose_folder_is_renamed_is_saved_there(monkeypatch):
    assert in_mid_run(monkeypatch, lambda: Path("run").rename("kept")).run_dir.name == "kept"
    assert drqn.evaluate("kept", episodes=1).env_steps == last_row("kept")["env_steps"] == 1024
    assert not Path("run").exists()


def test_a_run_whose_folder_is_deleted_never_mixes_with_the_next_one_there(monkeypatch, redis_url):
    def start_another():
        shutil.rmtree("run")
        drqn.train(**BRIEF | {"env": "CartPole-v1"}, run_dir="run")

    monkeypatch.setenv("DRQN_REDIS_URL", redis_url)  # where their keys must not meet either
    assert in_mid_run(monkeypatch, start_another).run_dir == Path("run-rescued")
    assert drqn.evaluate("run", episodes=1).env_steps == last_row("run")["env_steps"] == 256
    assert drqn.evaluate("run-rescued", episodes=1).env_steps == 1024


def test_a_run_that_saved_only_its_best_is_usable_and_kept():
    write_project(".", pay=1)
    drqn.train(**BRIEF, run_dir="run")
    for path in (*RunFolder("run").checkpoints(), RunFolder("run").summary):
        path.unlink()
    assert drqn.evaluate("run", episodes=1, checkpoint="best").return_mean == 1
    with pytest.raises(drqn.DrqnError, match="cannot resume with CartPole-v1"):
        drqn.train(env="CartPole-v1", run_dir="run")
    assert drqn.train(run_dir="run", total_steps=512).env_steps == 512


def start_sweep(*flags):
    command = [sys.executable, "-m", "drqn", "sweep", "--env-dir", HERE, "--out", "s", "--serial"]
    command += ["--num-envs", "1", "--hidden-size", "8", "--learning-starts", "0", "--jobs", "3"]
    return psutil.Popen([*command, "--log-interval", "1", *flags])


def test_cells_whose_environments_hang_save_and_fail_and_the_rest_go_on():
    kinds = ['{"steps": 900, "how": "hang"}', '{"steps": 900, "how": "block"}', '{"steps": 1e9}']
    flags = ["--env", "toy_envs:Fragile-v0", "--env-kwargs", *kinds, "--total-steps", "2000"]
    assert start_sweep(*flags, "--silence-limit", "3s").wait(120) == 1
    cells = sorted(Path("s").iterdir(), key=lambda cell: last_row(cell)["env_steps"])
    assert all(saved_updates(cell) > 0 for cell in cells)
    assert [("has hung" in (cell / "train.log").read_text()) for cell in cells] == [1, 1, 0]


def test_sigterm_saves_a_serial_run_whose_environment_hangs():
    hanging = ["--env", "toy_envs:Fragile-v0", "--env-kwargs", '{"steps": 500, "how": "hang"}']
    with running("run", "--serial", *hanging) as driver:
        wait_until(lambda: last_row("run")["env_steps"] >= 3840, 60)
        driver.terminate()
        driver.wait(30)
    assert saved_updates("run") > 0


def test_the_cells_of_a_killed_sweep_save_and_end():
    sweep = start_sweep("--env", "toy_envs:Stamped-v0", "--seeds", "1")
    wait_until(lambda: last_row("s/seed=0")["updates"], 120)
    family = sweep.children(recursive=True)
    sweep.kill()
    sweep.wait()
    wait_until(lambda: not alive(family), 30)
    assert saved_updates("s/seed=0") > 0


@pytest.mark.parametrize("env", ["awkward:Forking", "awkward:OnlyOne"])
def test_a_killed_serial_run_leaves_no_process_of_its_environments_and_no_lock(env):
    flags = ["--serial", "--env", env, "--env-kwargs", "{}", "--envs-per-actor", "2"]
    with running("run", *flags) as driver:
        wait_until(lambda: len(driver.children()) > 1, 30)
        then = last_row("run")["wall_seconds"]
        wait_until(lambda: last_row("run")["wall_seconds"] > then + 2, 30)
        family, scratch = driver.children(recursive=True), named(driver, "redis-server")[0].cwd()
        os.kill(driver.pid, signal.SIGKILL)
    wait_until(lambda: not alive(family) and not Path(scratch).exists(), 15)
    with RunFolder("run").locked():
        pass
