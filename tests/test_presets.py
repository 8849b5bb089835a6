"""Each preset, shrunk, through Redis. benchmarks/presets.py runs them at full size through Ray."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

import drqn
from drqn import presets
from drqn.actors.agent import Agent
from drqn.common.config.settings import Settings
from drqn.common.types import AgentInput
from drqn.runs.folder import RunFolder
from drqn.runs.saved import open_run
from drqn.training.resolve import resolve

SHRUNK = {
    "hidden_size": 16,
    "num_envs": 1,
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
    monkeypatch.setattr("drqn.common.config.settings.ROUND_STEPS", 16)
    monkeypatch.setattr("drqn.actors.profile.STEPS", 8)


@pytest.mark.parametrize("name", presets.FILES)
def test_a_preset_trains_resumes_and_evaluates(name, monkeypatch):
    settings = Settings(**presets.load_preset(name))
    changes = {key: value for key, value in SHRUNK.items() if settings.uses(key)}
    steps = 80 + 2 * (settings.burn_in + settings.trace_length)
    if settings.encoder == "resnet18":
        changes["resnet_layers"] = 1
    if settings.shaping != "none":  # it learns only from whole games
        monkeypatch.setattr("drqn.actors.environments.factory.FRAME_LIMIT", 120)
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


def test_a_resnet_run_of_checkpoint_format_1_keeps_its_weights_values_and_environments():
    """Release 0.4.0 wrote it, and its actor's values for the frames in values.npz."""
    shutil.copytree(Path(__file__).parent / "data" / "resnet-format-1", "run")
    run, then = open_run("run", "latest"), np.load("run/values.npz")
    written = load_file(RunFolder("run").checkpoints()[0])
    del written["online/encoder.fixed.background_map"]
    # Their names have changed since, so they are compared as a collection.
    contents = (
        sorted(t.numpy().tobytes() for t in part.values())
        for part in (run.checkpoint.tensors, written)
    )
    assert next(contents) == next(contents)
    agent, none = Agent(run.network(), len(then["obs"])), np.zeros(len(then["obs"]), np.float32)
    q, _ = agent.q_values(AgentInput(then["obs"], none.astype(int), none))
    assert np.abs(q - then["q"]).max() < then["q"].std(0).max() / 4
    assert (run.settings.zero_blanks, run.settings.num_envs) == (False, 6)
    before = run.checkpoint.header.progress.updates
    assert drqn.train(run_dir="run", total_steps=1500, num_envs=2).updates > before
    assert open_run("run", "latest").settings.num_envs == 2
