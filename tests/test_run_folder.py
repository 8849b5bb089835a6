"""Whole runs under --serial: what they write, and how they resume."""

import json
import os
import resource
import shutil
from pathlib import Path

import gymnasium
import pytest
import torch
from runner import wait_until
from safetensors import safe_open
from safetensors.torch import save
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import drqn
from drqn.cli.main import main
from drqn.learner.checkpoint import _checksum
from drqn.runs.folder import RunFolder
from drqn.runs.metrics import AppendFile

QUICK = {
    "env": "CartPole-v1",
    "serial": True,
    "hidden_size": 16,
    "batch_size": 16,
    "envs_per_actor": 8,
    "trace_length": 8,
    "burn_in": 2,
    "replay_ratio": 1,
    "learning_starts": 500,
    "target_interval": 7,
    "log_interval": 500,
    "eval_episodes": 0,
    "device": "cpu",
}


def train(run_dir="run", total_steps=3000, **changes):
    return drqn.train(run_dir=run_dir, total_steps=total_steps, **QUICK | changes)


def rows(run_dir="run"):
    return [json.loads(line) for line in Path(run_dir, "metrics.jsonl").read_text().splitlines()]


def tensors(run_dir):
    return RunFolder(run_dir).latest_checkpoint().tensors


def contents(run_dir="run"):
    return {path: path.read_bytes() for path in Path(run_dir).rglob("*") if path.is_file()}


def test_a_run_writes_its_summary_metrics_and_events(capsys):
    result = train(eval_episodes=4)
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["env_steps"] == result.env_steps == rows()[-1]["env_steps"] == 3072
    assert summary["replay_ratio"] == pytest.approx(1, rel=0.05)
    assert summary["steps_per_second"] > summary["env_steps"] / summary["wall_seconds"]
    assert summary["eval_return_mean"] == drqn.evaluate("run", episodes=4).return_mean
    logged = EventAccumulator("run").Reload().Scalars("charts/episodic_return")
    assert [event.value for event in logged] == pytest.approx(
        [r["actor_return_mean"] for r in rows()]
    )
    progress, policy = capsys.readouterr().out.splitlines()[-2:]
    assert "exploring actors' score" in progress
    assert policy.startswith(f"Policy score {summary['eval_return_mean']:.2f} (95% interval")


def test_plot_names_the_metric_that_was_meant(capsys):
    train(total_steps=600)
    assert main(["plot", "run", "--y", "td_los"]) == 1
    assert "did you mean td_loss?" in capsys.readouterr().err


def test_a_serial_run_repeats_exactly_from_its_config():
    train("one", sampling="prioritized", num_actors=2)
    drqn.train(config="one/config.toml", run_dir="two")
    drqn.train(config="one/config.toml", run_dir="other", seed=1)
    torch.testing.assert_close(tensors("one"), tensors("two"), rtol=0, atol=0)
    assert [row["td_loss"] for row in rows("one")] == [row["td_loss"] for row in rows("two")]
    assert [row["td_loss"] for row in rows("one")] != [row["td_loss"] for row in rows("other")]


def test_a_run_killed_while_saving_resumes_from_the_save_before(monkeypatch):
    first = train(epsilon_steps=10_000)

    def die(descriptor):
        if Path("run/checkpoints/.partial.safetensors").exists():
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(os, "fsync", die)
        train(total_steps=6000)
    assert rows()[-1]["env_steps"] > 6000
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"env_steps": 1')

    second = drqn.train(run_dir="run", total_steps=5000)
    steps = [row["env_steps"] for row in rows()]
    assert steps == sorted(set(steps))
    assert steps[-1] == second.env_steps == 5120
    assert [e.step for e in EventAccumulator("run").Reload().Scalars("charts/epsilon")] == steps
    assert [row["epsilon"] for row in rows()] == pytest.approx([1 - 1e-4 * t for t in steps])
    assert (
        tensors("run")["optimizer/head.main.output.weight/step"] == second.updates > first.updates
    )
    assert second.wall_seconds > first.wall_seconds


def test_a_resumed_run_begins_from_its_optimiser_and_target_network():
    train()
    before = tensors("run")
    train(total_steps=3200)  # too few steps for another update
    torch.testing.assert_close(tensors("run"), before, rtol=0, atol=0)
    assert not torch.equal(
        before["target/head.main.output.weight"], before["online/head.main.output.weight"]
    )


def test_the_same_command_resumes_and_a_trials_limits_do_not_stick():
    trial = drqn.train(**QUICK, total_steps=600, eval_max_steps=5)
    real = drqn.train(**QUICK | {"eval_episodes": 2}, total_steps=1500)
    assert real.run_dir == trial.run_dir
    assert [row["env_steps"] for row in rows(real.run_dir)] == [512, 768, 1024, 1536]
    assert real.eval_return_mean > 5


def test_a_damaged_checkpoint_is_passed_over_with_a_message(capsys):
    train(total_steps=1000)
    train(total_steps=2000)
    newest = RunFolder("run").checkpoints()[0]
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    assert drqn.evaluate("run", episodes=1).env_steps == 1024
    assert f"{newest} is damaged" in capsys.readouterr().err


def test_a_diverged_run_keeps_its_last_good_checkpoint(monkeypatch):
    train()
    before = RunFolder("run").checkpoints()
    monkeypatch.setattr("drqn.learner.losses.base.rescale", lambda x: x * torch.nan)
    with pytest.raises(drqn.DrqnError, match="no longer finite"):
        train(total_steps=6000)
    assert RunFolder("run").checkpoints() == before


def test_a_full_disk_costs_no_checkpoint_and_training_goes_on(capsys):
    train()
    before = contents("run/checkpoints")
    Path("run/checkpoints/.partial.safetensors").symlink_to("/dev/full")
    with pytest.raises(drqn.DrqnError, match="No space left"):
        train(total_steps=3200)
    assert contents("run/checkpoints") == before
    Path("run/checkpoints/.partial.safetensors").symlink_to("/dev/full")
    assert train(total_steps=4000, checkpoint_interval=1e-6).env_steps == 4096
    assert "Training goes on" in capsys.readouterr().err


def test_rows_that_a_full_disk_refuses_are_written_once_there_is_room():
    Path("log").symlink_to("/dev/full")
    log = AppendFile(RunFolder("."), "log")
    log.write(b"one ")
    Path("log").unlink()
    log.write(b"two")
    assert Path("log").read_bytes() == b"one two"


def test_a_run_with_saved_replay_learns_from_its_first_step_on_resuming():
    first = train(save_replay=True)
    assert train(total_steps=3400, save_replay=True).updates > first.updates
    assert rows()[-1]["stored_steps"] > 3400


def test_weights_are_saved_while_replay_is_still_being_written(monkeypatch):
    def slowly(store):
        wait_until(lambda: RunFolder("run").checkpoints()[0].stem.endswith("3072"), 60)
        yield b"written last"

    monkeypatch.setattr("drqn.training.saver.export_replay", slowly)
    train(save_replay=True, checkpoint_interval=1e-6)
    assert RunFolder("run").replay.read_bytes() == b"written last"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"hidden_size":16', '"hidden_size":8192'),
        ('"obs_shape":[4]', '"obs_shape":[100000,100000]'),
        ('"shape":[4]', '"shape":[100000,100000]'),
        ('"core":"lru', '"core":"hostile:Core'),
        (",attention", ",attention(cache=4096, heads=64, size=1024)"),
    ],
)
def test_a_hostile_checkpoint_neither_runs_code_nor_takes_memory(old, new):
    train(total_steps=100)
    Path("hostile.py").write_text("open('touched', 'w')")
    (path,), weights = RunFolder("run").checkpoints(), tensors("run")
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    assert old in metadata["header"]
    header = metadata["header"].replace(old, new)
    Path("run/config.toml").unlink()
    path.write_bytes(
        save(weights, metadata | {"header": header, "crc32": _checksum(header, weights)})
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # kB
    with pytest.raises(drqn.DrqnError):
        drqn.load_policy("run")
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < peak + 100_000
    assert not Path("touched").exists()


def test_other_settings_or_a_second_driver_do_not_touch_a_run():
    train()
    before = contents()
    with pytest.raises(drqn.DrqnError, match=r"with --core lru.*, which cannot resume with lstm"):
        train(core="lstm", total_steps=6000)
    with RunFolder("run").locked(), pytest.raises(drqn.DrqnError, match="Another run is using"):
        train(total_steps=6000)
    assert contents() == before


def test_the_users_redis_is_left_empty_and_its_url_is_not_saved(redis_url, make_rig):
    client = make_rig().store.redis
    before = set(client.keys())
    assert train(redis_url=redis_url).updates > 0
    assert set(client.keys()) == before
    password = client.get_connection_kwargs()["password"].encode()
    assert not any(password in content for content in contents().values())


def test_eval_prints_one_object_for_each_flicker(capsys):
    train()
    capsys.readouterr()
    assert main(["eval", "run", "--episodes", "5", "--flicker", "0", "1", "--json"]) == 0
    clear, blind = map(json.loads, capsys.readouterr().out.splitlines())
    assert (clear["flicker"], blind["flicker"], len(clear["returns"])) == (0, 1, 5)
    assert clear["return_mean"] == pytest.approx(sum(clear["returns"]) / 5)
    assert clear["score_kept"] == 1
    assert blind["score_kept"] == pytest.approx(blind["return_mean"] / clear["return_mean"])


def test_a_schedule_of_the_learning_rate_goes_on_where_a_resumed_run_left_it():
    decaying = {"lr_schedule": "step", "lr_period": 50, "lr_factor": 0.5, "learning_rate": 0.01}
    train(**decaying)
    first = len(rows())
    train(**decaying, total_steps=6000)
    rates = [row["learning_rate"] for row in rows()]
    assert rates == sorted(rates, reverse=True)
    assert rates[-1] < rates[first - 1] < 0.01
    assert rates[-1] in [0.01 * 0.5 ** (row["episodes"] // 50) for row in rows()[-3:]]


def test_averaging_changes_the_saved_policy_but_not_the_learning_and_survives_a_resume():
    train("plain", average_updates=1)
    train("averaged", average_updates=50)
    plain, averaged = tensors("plain"), tensors("averaged")
    assert all(torch.equal(value, averaged[name]) for name, value in plain.items())
    playing = drqn.load_policy("averaged")._step.network.head.main.output.weight
    assert torch.equal(playing, averaged["average/head.main.output.weight"])
    assert not torch.equal(playing, plain["online/head.main.output.weight"])
    train("averaged", total_steps=3200, average_updates=50)  # too short to learn more
    assert torch.equal(tensors("averaged")["average/head.main.output.weight"], playing)


def test_evaluation_cuts_an_episode_that_never_ends():
    endless = {"env": "toy_envs:Stamped-v0", "env_kwargs": {"lengths": [0], "rewards": [1]}}
    assert train(**endless, eval_episodes=2, eval_max_steps=50).eval_return_mean == 50


def test_a_folder_of_format_1_still_evaluates_plays_and_resumes():
    shutil.copytree(Path(__file__).parent / "data" / "run-format-1", "run")
    assert drqn.evaluate("run").return_mean == 1
    policy, env = drqn.load_policy("run"), gymnasium.make("Recall-v0", delay=2)
    for seed in range(8):
        obs, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(3):
            obs, reward, *_ = env.step(policy.act(obs, 0.0))
        assert reward == 1
    with pytest.raises(drqn.DrqnError, match="--frame-stack 1, which cannot resume with 4"):
        drqn.train(run_dir="run", frame_stack=4)  # a setting that format 1's first runs lack
    old = rows()
    result = drqn.train(run_dir="run", total_steps=old[-1]["env_steps"] + 3000, eval_episodes=20)
    assert result.updates > old[-1]["updates"]
    assert result.eval_return_mean == 1
    assert rows()[: len(old)] == old
