"""Run folders that earlier releases wrote, each with its saved replay."""

import json
import shutil
from pathlib import Path

import pytest
from runner import rows

import drqn
from drqn.cli.main import main

RUNS = [
    "replay-format-1",  # from before chunks held masks
    "vector-0.4.0",
    "resnet-0.4.0",  # in integers
    "vector-0.5.0",  # with states that no window reads
    "folder-format-2",  # with an HL-Gauss head under its earlier name
    "vector-0.6.0",  # with zero states written out, and no choice of policy
]


@pytest.mark.parametrize("name", RUNS)
def test_one_evaluates_to_its_score_and_resumes_from_its_replay(name, capsys):
    shutil.copytree(Path(__file__).parent / "data" / name, "run")
    then, logged = json.loads(Path("run/summary.json").read_text()), rows("run")
    assert drqn.evaluate("run", episodes=20).return_mean == then["eval_return_mean"]
    assert main(["plot", "run"]) == 0
    resumed = drqn.train(run_dir="run", total_steps=then["env_steps"] + 400)
    assert "damaged" not in (said := capsys.readouterr().err)
    assert f"Loaded {logged[-1]['stored_steps']:,} steps of replay" in said
    assert resumed.updates > then["updates"]  # in fewer steps than --learning-starts
    assert rows("run")[: len(logged)] == logged
    assert Path("run/checkpoints/replay.chunks").read_bytes().startswith(b"drqn replay 4\n")
