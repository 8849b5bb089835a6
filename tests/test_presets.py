"""Each preset, shrunk, through Redis. benchmarks/presets.py runs them at full size through Ray."""

import pytest

import drqn
from drqn import presets
from drqn.common.settings import Settings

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
