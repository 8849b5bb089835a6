"""Sweeps, plots of many runs, and the scaling report."""

import csv
import json
import shlex
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from rig import small

from drqn.cli.main import main
from drqn.cli.parser import parse
from drqn.common.errors import DrqnError
from drqn.reports.curves import summarize
from drqn.reports.files import write_csv
from drqn.reports.scaling import Measurement, ScalingReport
from drqn.runs.config import config_text
from drqn.tools.grid import make_cells
from drqn.tools.sweep import sweep


def dry_run(capsys, flags):
    assert main(["sweep", "--dry-run", "--out", "s", *shlex.split(flags)]) == 0
    return [parse(shlex.split(line)[1:]) for line in capsys.readouterr().out.splitlines()]


def test_a_dry_run_prints_each_cell_once_and_leaves_out_settings_where_they_are_idle(capsys):
    cells = dry_run(
        capsys, "gridworld --core lstm none --core_window 0 2 2.0 --seeds 2 --no-dueling"
    )
    assert [cell.run_dir for cell in cells] == [
        f"s/{name},seed={seed}"
        for seed in (0, 1)
        for name in ("core=lstm,core-window=0", "core=lstm,core-window=2", "core=none")
    ]
    assert {(cell.preset, cell.dueling) for cell in cells} == {("gridworld", False)}
    assert not Path("s").exists()


def test_text_stays_text_in_commands_and_folder_names_and_no_password_is_printed(capsys):
    values = [{"lengths": [3], "truncates": text} for text in ("$(a b)/..", "'(a b)/..")]
    given = shlex.join(map(json.dumps, values))
    cells = dry_run(
        capsys, f"--env toy_envs:Stamped-v0 --env-kwargs {given} --redis-url redis://:x@h"
    )
    assert [json.loads(cell.env_kwargs) for cell in cells] == values
    assert [Path(cell.run_dir).parent for cell in cells] == 2 * [Path("s")]
    assert cells[0].run_dir != cells[1].run_dir
    assert cells[0].redis_url is None


def test_a_second_sweep_skips_finished_cells_and_gives_others_the_time_they_have_left(monkeypatch):
    cells = make_cells("gridworld", None, {"seed": range(5), "max_time": ["60"]}, "s")
    summaries = [(2_000_000, 50, 9.0), (10, 70, 1.0), (10, 20, None), (2_000_000, 50, None)]
    for cell, figures in zip(cells, summaries, strict=False):
        cell.folder.path.mkdir(parents=True)
        names = ("env_steps", "wall_seconds", "eval_return_mean")
        cell.folder.save_summary(dict(zip(names, figures, strict=True)))
    Path("first-line").write_text("#!/bin/sh\nhead -n 1")
    Path("first-line").chmod(0o700)
    monkeypatch.setattr("sys.executable", "./first-line")
    sweep(cells, jobs=None)
    logs = [cell.folder.path / "train.log" for cell in cells]
    times = [log.exists() and json.loads(log.read_text())["share"]["max_time"] for log in logs]
    assert times == [False, False, 40, 10, 60]


def write_run(name, scores, preset=None, **changes):
    Path(name).mkdir(parents=True)
    Path(name, "config.toml").write_text(config_text(small(**changes), preset))
    rows = [
        {"env_steps": 100 * t, "wall_seconds": t, "actor_return_mean": score}
        for t, score in enumerate(scores, start=1)
    ]
    Path(name, "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)) + '\n{"env_st')


def plotted(*flags):
    assert main(["plot", "all", *flags]) == 0
    with Path("plot.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_runs_are_grouped_by_what_differs_and_averaged_over_seeds():
    write_run("all/a", [None, 0, 2], seed=1, burn_in=4)
    write_run("all/b", [None, 2, 6], seed=2, burn_in=4, log_interval=999)
    write_run("all/deep/c", [7, 7], core="none")
    rows = plotted()
    lstm = [row for row in rows if row["group"] == "core=lstm"]
    assert {row["group"] for row in rows} == {"core=lstm", "core=none"}
    assert [list(map(float, [*row.values()][1:])) for row in (lstm[0], lstm[-1])] == [
        [200, 1, 0, 2, 2],
        [300, 4, 2, 6, 2],
    ]
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert "core=lstm (2 runs)" in Path("plot.svg").read_text("utf-8")
    assert plotted("--x", "Time", "--out", "plot.csv")[-1]["wall_seconds"] == "2.0"


def test_a_preset_stands_for_its_settings_and_labels_stay_text():
    write_run("all/a", [1], "one", gamma=0.5, env="$\\x$<b>")
    write_run("all/b", [2], None, env="$\\x$<b>")
    assert [row["group"] for row in plotted()] == ["one", "$\\x$<b>"]
    assert "$\\x$&lt;b&gt;" in Path("plot.svg").read_text("utf-8")
    write_csv(Path("f.csv"), [{"group": "=1+1", "score": -1.0}])
    assert Path("f.csv").read_text().split() == ["group,score", "'=1+1,-1.0"]


def test_the_interval_is_that_of_the_mean_over_seeds():
    values = np.random.default_rng(0).normal(size=(100, 1))
    curve = summarize(np.zeros(1), values)
    assert curve.high - curve.low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)


def test_efficiency_is_relative_to_the_fewest_actors_and_results_are_not_overwritten():
    report, figures = ScalingReport(Path()), {field.name: 1 for field in fields(Measurement)}
    for actors, speed in ((2, 100), (8, 300)):
        own = {"actors": actors, "steps_per_second": speed, "bottleneck": "actor"}
        report.add(Measurement(**figures | own))
    assert [line.split("|")[4].strip() for line in str(report).splitlines()[2:]] == ["100%", "75%"]
    with pytest.raises(DrqnError, match="would be overwritten"):
        ScalingReport(Path())
