"""The scripts in benchmarks/, shrunk. Their figures mean nothing here; only that they come."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import gymnasium
import popgym  # noqa: F401 - registers its ids
import pytest

import drqn
from drqn.cli.main import main


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    monkeypatch.setattr("drqn.actors.profile.STEPS", 16)

    def script(name, *arguments, **constants):
        module = import_module(name)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        for constant, value in constants.items():
            monkeypatch.setattr(module, constant, value)
        return module

    return script


def table(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]


def test_agreement(script, capsys):
    run = drqn.train(env="CartPole-v1", serial=True, total_steps=3000, eval_episodes=0).run_dir
    assert script("agreement", STEPS=40).check(run) == 0
    assert len(table(capsys)) == 5


def test_chaos_and_soak_find_every_process_by_its_role(script, capsys):
    flags = "--minutes 0.02 --env CartPole-v1 --num-actors 1 --learning-starts 0"
    script("soak", *flags.split(), PERIODS=1, mkdtemp=lambda prefix: "run").main()
    roles, chaos = {line.split(" | ")[0][2:] for line in table(capsys)}, script("chaos")
    assert roles > {*chaos.SURVIVED, *chaos.FATAL}


def test_compare_gives_drqn_flags_that_it_takes(script):
    compare = script("compare")
    for encoder in compare.ENCODERS.values():
        assert main(["sweep", *f"{compare.WORKLOAD} {encoder}".split(), "--dry-run"]) == 0


def test_corners(script):
    corners = script("corners", SECONDS=60)  # the steps end it, however slow the machine
    settings = corners.drift(3, serial=True, learning_starts=0, total_steps=1500, replay_ratio=2)
    assert min(corners.train(corners.by_command, **settings)) > 0


def test_lengths(script, capsys):
    script("lengths", LENGTHS=[300], STEPS=50, REPEATS=1).main()
    assert len(table(capsys)) == 8


def test_memory(script, capsys):
    memory = script("memory")
    assert len({row.env for row in memory.TABLES["popgym"]} & {*gymnasium.registry}) == 39
    variants = {str(row.settings): row for row in memory.TABLES["ablation"]}
    assert len(variants) == len(memory.ABLATIONS)
    for row in variants.values():
        assert len(memory.cells_of(row, Path())) == 1
    script("memory", TABLES={"popgym": [memory.popgym("MineSweeperHard", 300, (1,))]})
    memory.run("popgym", Path("runs"))
    assert len(table(capsys)) == 4


def test_methods(script, capsys):
    methods = script("methods")
    for comparison in methods.COMPARISONS:
        for label in comparison.arms:
            assert len(methods.cells_of(comparison, label, Path())) == len(comparison.seeds)
    (small,) = (each for each in methods.COMPARISONS if each.name == "generalisation")
    shared, arms = small.shared | {"total_steps": 600}, {"one": small.arms["dqn-4"]}
    small = replace(small, shared=shared, arms=arms, seeds=[1], episodes=9, flickers=[0, 0.5])
    methods.run(small, Path("runs"), Path())
    assert table(capsys)[-1].startswith("| dqn-4, % kept | 100 |")
    assert Path("generalisation.png").exists()


def test_presets(script, capsys, monkeypatch):
    train = drqn.train
    monkeypatch.setattr(drqn, "train", lambda *a, **k: train(*a, **k, serial=True))
    script("presets").check("gridworld")
    assert "ok gridworld" in capsys.readouterr().out


@pytest.mark.parametrize(("what", "rows"), [("cost", 2), ("ceiling", 5), ("batches", 5)])
def test_replay(script, capsys, what, rows):
    script("replay", what, SECONDS=0.3, ROUNDS=10, SIZES=[20_000], REPEATS=3).main()
    assert len(table(capsys)) == rows


def test_rolling_window(script, capsys):
    script("rolling_window", STEPS=2, REPEATS=1).compare(2)
    assert len(table(capsys)) == 5


def test_units(script, capsys):
    script("units", "--draws", "1", STEPS={False: 1, True: 1}).main()
    assert len(table(capsys)) == 5
