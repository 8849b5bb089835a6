"""Environments as people write them get the right score, or one sentence, with default settings."""

import csv
import json
import resource
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import awkward
import gymnasium
import numpy as np
import pytest
import torch
from PIL import Image
from runner import TRAIN, rows

import drqn
from drqn.actors.environments.factory import find_env
from drqn.cli.main import main
from drqn.runs.folder import RunFolder
from drqn.training.resolve import resolve


def train(name, total_steps=8_000, **settings):
    """With an eighth of the updates that so short a run gets by default, to be quick."""
    given = {"serial": True, "run_dir": "run", "eval_episodes": 40, "replay_ratio": 4} | settings
    return drqn.train(env=f"awkward:{name}", total_steps=total_steps, **given)


def request(name, **settings):
    return resolve(None, None, {"env": f"awkward:{name}"} | settings)


@pytest.mark.parametrize(
    ("name", "steps", "least"),
    [
        ("Tiny", 8_000, 9.9),
        ("Table", 30_000, 9.5),
        ("Salary", 8_000, 100_900),
        ("Sentinel", 8_000, 9.5),
        ("Channels", 15_000, 9.5),
        ("ArrayReward", 6_000, 9.9),
        ("NoneInfo", 6_000, 9.9),
        ("Booleans", 6_000, 9.9),
        ("OneBuffer", 6_000, 9.9),
        ("Tensors", 6_000, 9.9),
    ],
)
def test_it_is_learned(name, steps, least):
    assert train(name, steps).eval_return_mean >= least


@pytest.mark.parametrize("name", ["SharedWorld", "OnlyOne", "OneShot"])
def test_copies_that_clash_get_a_process_each_in_evaluation_too(name, capsys):
    assert main(["check-env", f"awkward:{name}"]) == 0
    assert "a process of its own" in capsys.readouterr().out
    assert 9.5 <= train(name, 6_000, num_envs=2, eval_episodes=2).eval_return_mean <= 10
    config = Path("run/config.toml")  # as that of an earlier release would be
    config.write_text(config.read_text().replace("isolate_envs = true", ""))
    assert 9.5 <= drqn.evaluate("run", episodes=2).return_mean <= 10


def test_only_copies_that_clash_are_kept_apart_and_they_are_then_few():
    shared, harmless = request("SharedWorld").settings, request("GlobalDice").settings
    assert (shared.isolate_envs, shared.num_envs) == (True, 8)
    assert (harmless.isolate_envs, harmless.num_envs) == (False, 64)


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("units", [1, 2])
def test_the_units_of_inputs_and_rewards_do_not_matter(memory, units):
    kwargs = {"units": units, "memory": memory}
    result = train("InUnits", 20_000 if memory else 8_000, env_kwargs=kwargs)
    assert awkward.InUnits(**kwargs).plain_score(result.eval_return_mean) >= 9.7


def test_nor_do_units_that_random_play_does_not_show():
    found = request("Upstairs").profile
    assert not found.rewards.any()
    assert not found.sample[:, 2].any()
    train("Upstairs", 25_000, num_envs=8, eval_episodes=0)
    policy, env, total = drqn.load_policy("run"), awkward.Upstairs(), 0
    env.episodes = 60
    for seed in range(20):
        (obs, _), ended = env.reset(seed=seed), False
        policy.reset()
        while not ended:
            obs, reward, ended, *_ = env.step(policy.act(obs))
            total += reward
    assert total / 20 >= 3.8e-6


def test_a_wrappers_statistics_are_not_lost_to_evaluation_or_to_a_loaded_policy():
    wrappers = ["NormalizeObservation", "NormalizeReward"]
    assert 9.5 <= train("Tank", wrappers=wrappers).eval_return_mean <= 10
    assert train("Tank", 9_000, wrappers=wrappers).env_steps >= 9_000  # the same command resumes
    policy, env = drqn.load_policy("run"), awkward.Tank()
    for seed in range(20):
        policy.reset()
        assert policy.act(env.reset(seed=seed)[0]) == env.cue


def test_a_mask_that_comes_only_after_a_reset_is_honoured():
    assert 9.9 <= train("LateMask").eval_return_mean <= 10
    obs, info = awkward.LateMask().reset()
    assert drqn.load_policy("run").act(obs, action_mask=info.get("action_mask")) == obs.argmax()


def test_a_mask_with_two_readings_is_read_as_the_user_says():
    assert train("PairMask", mask_layout="combinations").eval_return_mean >= 9.9


def test_a_mask_that_random_play_did_not_meet_stops_the_run_and_is_not_ignored():
    with pytest.raises(drqn.DrqnError, match="gave an action mask"):
        train("VeryLateMask", num_envs=1)


@pytest.mark.parametrize("command", ["check-env", "train --env"])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("PairMask", "--mask-layout parts or combinations"),
        ("FloatsInBytes", "its pixels are float64 from 0 to 0.784"),
        ("NoneReward", "A reward must be one number, not None"),
        ("BareReset", "the old gym API"),
        ("FourTuple", "the old gym API"),
        ("Serials", "digits that float32 cannot hold"),
        ("Halves", "0.5 is not a whole number"),
        ("LogitMask", "1 for a legal action"),
        ("Normalized", "Normalized keeps statistics"),
        ("Tank --wrappers NormalizeObservation ClipReward(0,1)", "keeps statistics"),
    ],
)
def test_what_cannot_be_used_gets_one_sentence(capsys, command, name, words):
    assert main(f"{command} awkward:{name}".split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not Path("runs").exists()


def test_doubles_are_ready_to_train():
    assert main(["check-env", "awkward:Doubles"]) == 0


def test_a_screen_of_floats_is_filmed():
    train("FloatScreen", 1, eval_episodes=0)
    drqn.evaluate("run", episodes=1, video="film.gif")
    grey = Image.open("film.gif").convert("L").getpixel((100, 100))
    assert min(abs(grey - 64), abs(grey - 191)) < 8


def test_a_long_episode_is_played_out_and_one_that_is_cut_is_reported(capsys, monkeypatch):
    monkeypatch.setattr("drqn.actors.evaluation.ENDLESS_SECONDS", 0)  # as on the slowest machine
    assert train("LatePay", 1, eval_episodes=1).eval_return_mean == 100
    assert "no update" in capsys.readouterr().out
    for form, words in (([], "2 had to be cut, at 50 steps"), (["--json"], '"episodes_cut": 2')):
        assert main(["eval", "run", "--episodes", "2", "--max-steps", "50", *form]) == 0
        assert words in capsys.readouterr().out


def test_a_task_that_never_ends_has_progress_a_bounded_wait_and_a_curve(capsys, monkeypatch):
    monkeypatch.setattr("drqn.actors.evaluation.PATIENT_SECONDS", 1)
    monkeypatch.setattr("drqn.actors.evaluation.NOTICE_SECONDS", 0.2)
    train("Endless", eval_episodes=3, log_interval=400)  # a row before the first update
    said = capsys.readouterr()
    assert "0 of 3 have ended" in said.err
    assert "3 had to be cut" in said.out
    assert main(["plot", "run", "--out", "curve.csv"]) == 0
    with Path("curve.csv").open() as file:
        assert 0.45 < float(next(csv.DictReader(file))["actor_reward_mean"]) < 0.6


def test_tiny_scores_are_printed_with_their_digits(capsys):
    train("Cue", 1, wrappers=["ClipReward(1e-6, 1e-6)"])
    assert "Policy score 1e-05" in capsys.readouterr().out


def test_the_first_episodes_to_end_make_no_false_peak():
    train("Lucky", 14_000, log_interval=1, learning_starts=10**6, eval_episodes=0)
    scores = [row["actor_return_mean"] for row in rows("run")]
    assert max(score for score in scores if score is not None) < -150


def test_logged_values_are_in_the_units_of_the_reward():
    train("Salary", 20_000, gamma=0.5, trace_length=10, burn_in=0, eval_episodes=0)
    assert 17_000 < rows("run")[-1]["q_mean"] < 20_200


def test_a_slow_clock_changes_nothing_of_a_run(monkeypatch):
    train("Table", 1, eval_episodes=0)
    monkeypatch.setattr(time, "monotonic", count(step=0.5).__next__)
    train("Table", 1, eval_episodes=0, run_dir="slow")
    fast, slow = (RunFolder(name).latest_checkpoint().tensors for name in ("run", "slow"))
    torch.testing.assert_close(fast, slow, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "dtype"), [([2**23], "float32"), ([1080, 1920, 3], "uint8")], ids=["8M", "1080p"]
)
def test_a_huge_observation_is_refused_in_little_memory(shape, dtype):
    flags = ["--env", "awkward:Sized", "--env-dir", Path(__file__).parent, "--serial"]
    flags += ["--env-kwargs", json.dumps({"shape": shape, "dtype": dtype})]
    measuring = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    ended = subprocess.run(
        [sys.executable, "-c", measuring, *TRAIN, *flags],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (7 * 10**9, 7 * 10**9)),
    )
    assert "make the observations smaller" in ended.stderr.splitlines()[-1]
    assert int(ended.stdout) < 1_000_000  # kB


@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize(
    ("options", "shape", "actions"),
    [({"obs_type": "ram"}, (128,), 4), ({"full_action_space": True}, (84, 84, 1), 18)],
)
def test_an_atari_ids_ram_and_actions_are_honoured(monkeypatch, by_id, options, shape, actions):
    given = register(monkeypatch, options) if by_id else {"env_kwargs": options}
    spaces = resolve(None, None, {"env": "ALE/Breakout-v5"} | given).profile.spaces
    assert (spaces.obs_shape, spaces.num_actions) == (shape, actions)


def register(monkeypatch, options):
    kwargs = {"game": "breakout"} | options
    entry = gymnasium.envs.registration.EnvSpec("Own-v0", "ale_py.env:AtariEnv", kwargs=kwargs)
    monkeypatch.setitem(gymnasium.registry, entry.id, entry)
    return {"env": entry.id}


def test_an_atari_ids_mode_and_difficulty_are_honoured(monkeypatch):
    def screen(**options):
        settings = resolve("pong-cpu", None, register(monkeypatch, options)).settings
        simulator = find_env(settings.env).vector_env(settings, 1)
        simulator.reset(np.zeros(1, int))
        return [simulator.step(np.zeros(1, int)).obs for _ in range(9)][-1].astype(int)

    usual, plain = screen(), screen(mode=0)
    assert np.abs(usual - plain).mean() < 2  # of 255: the two shrink a screen a little differently
    assert screen(difficulty=1)[0, 70:].sum() < plain[0, 70:].sum()  # a shorter paddle
    assert not np.array_equal(screen(mode=12), plain)
