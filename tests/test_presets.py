"""Each preset, shrunk, through Redis. benchmarks/presets.py runs them at full size through Ray."""

from pathlib import Path

import pytest

import drqn
from drqn import presets
from drqn.common.settings import Settings
from drqn.launch.resolve import resolve

SHRUNK = {
    "hidden_size": 16,
    "envs_per_actor": 1,
    "batch_size": 2,
    "learning_starts": 0,
    "replay_ratio": 0.1,
    "replay_steps": 10_000,
    "eval_episodes": 1,
    "eval_max_steps": 10,
    "serial": True,
}


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    monkeypatch.setattr("drqn.common.settings.ROUND_STEPS", 16)
    monkeypatch.setattr("drqn.actors.probe.STEPS", 8)


@pytest.mark.parametrize("name", presets.FILES)
def test_a_preset_trains_resumes_and_evaluates(name, monkeypatch):
    settings = Settings(**presets.load_preset(name))
    changes = {key: value for key, value in SHRUNK.items() if settings.uses(key)}
    steps = 80 + 2 * (settings.burn_in + settings.trace_length)
    if settings.encoder == "resnet18":
        changes["resnet_layers"] = 1
    if settings.shaping != "none":  # it learns only from whole games
        monkeypatch.setattr("drqn.actors.environments.task.ATARI_FRAME_LIMIT", 120)
    first = drqn.train(name, **changes | {"eval_episodes": 0}, total_steps=steps)
    second = drqn.train(name, **changes, total_steps=2 * steps)
    assert second.run_dir == first.run_dir
    assert second.updates > first.updates > 0
    assert second.eval_return_mean is not None


def test_a_cpu_learner_has_replay_hold_the_resnets_features_unless_told_otherwise():
    def stores(**given):
        return resolve(None, None, {"device": "cpu"} | given).settings.store_features

    assert stores()
    assert not any(stores(**no) for no in ({"store_features": False}, {"fine_tune": True}))


def test_a_run_from_before_the_integer_trunk_resumes_in_floats():
    sizes = SHRUNK | {"resnet_layers": 1, "eval_episodes": 0, "run_dir": "run"}
    drqn.train(**sizes, resnet_int8=False, resnet_channels=0, total_steps=16)
    config = Path("run/config.toml")
    newer = ("resnet_int8", "resnet_channels", "store_features")
    lines = config.read_text().splitlines(keepends=True)
    config.write_text("".join(line for line in lines if not line.startswith(newer)))
    assert drqn.train(**sizes, total_steps=200).updates > 0
