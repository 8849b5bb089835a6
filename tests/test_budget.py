"""The defaults that follow the budget of steps, and the cost of each."""

import tomllib
from pathlib import Path

import pytest

import drqn
from drqn.presets.budget import FOR_VECTORS
from drqn.training.resolve import resolve

QUICK = {"env": "CartPole-v1", "serial": True, "hidden_size": 4, "eval_episodes": 0}


@pytest.mark.parametrize("steps", [300, 15_000, 200_000, 10**8])
def test_any_run_is_mostly_spent_learning_from_a_policy_that_has_stopped_playing_at_random(steps):
    settings = resolve(None, None, {"env": "CartPole-v1", "total_steps": steps}).settings
    assert settings.learning_starts < settings.epsilon_steps <= steps / 2
    assert 2 <= settings.replay_ratio <= 32


def test_fewer_or_dearer_steps_are_each_replayed_more():
    def ratio(steps, seconds):
        return FOR_VECTORS.settings(steps, seconds)["replay_ratio"]

    assert [ratio(steps, 1e-5) for steps in (10**4, 10**5, 10**6, 10**7)] == [32, 16, 2, 2]
    assert [ratio(10**7, seconds) for seconds in (1e-3, 4.1e-3, 5e-3, 1)] == [2, 8, 8, 32]


def test_a_trial_does_not_leave_its_haste_to_the_run_that_resumes_it_but_for_what_was_named():
    drqn.train(**QUICK, run_dir="run", total_steps=200, learning_starts=150)
    assert tomllib.loads(Path("run/config.toml").read_text())["replay_ratio"] == 32
    settings = resolve(None, None, {"run_dir": "run", "total_steps": 2e6}).settings
    assert (settings.replay_ratio, settings.epsilon_steps) == (2, 50_000)
    assert settings.learning_starts == 150
