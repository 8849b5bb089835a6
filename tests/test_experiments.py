"""One notion of the same experiment decides folders, resuming, sweeps and plots."""

import csv
import shlex
import shutil
from collections import defaultdict
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from projects import BRIEF, edit, write_project

import drqn
from drqn.cli.main import main
from drqn.distributed.services import Services
from drqn.reports.groups import find_runs, group
from drqn.runs.config import read_config
from drqn.tools import sweep
from drqn.tools.grid import make_cells
from drqn.training.resolve import resolve
from drqn.training.train import run

SWEEP = "sweep --env mine:Task --hidden-size 4 --eval-episodes 1 --log-interval 1 --serial"


class JobHere:
    """A cell that trains in this process, since one of its own takes seconds to start."""

    device, started = None, 0

    def __init__(self, cell, share):
        JobHere.started += 1
        run(resolve(cell.preset, cell.config, cell.flags | {"run_dir": cell.folder.path}), 0, share)

    def has_ended(self):
        return True

    report = has_ended


@pytest.fixture(autouse=True)
def _quick(monkeypatch, redis_url):
    @contextmanager
    def shared_redis(*_):
        yield Services(redis_url, None, mock.Mock(poll=lambda: None))

    write_project(".", pay=1)
    monkeypatch.setattr("drqn.training.start.private_services", shared_redis)
    monkeypatch.setattr("drqn.actors.profile.STEPS", 16)
    monkeypatch.setattr("drqn.training.device.has_bf16", lambda device: True)  # on any host
    monkeypatch.setattr(sweep, "CellProcess", JobHere)
    monkeypatch.setattr(sweep, "TICK_SECONDS", 0)


def swept(flags):
    """How many cells it trained."""
    before = JobHere.started
    assert main(shlex.split(f"{SWEEP} {flags}")) == 0
    return JobHere.started - before


def plotted(*paths):
    assert main(["plot", *paths, "--out", "plot.csv"]) == 0
    with Path("plot.csv").open() as file:
        return {row["group"]: int(row["runs"]) for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    "name", ["replay_steps", "learning_starts", "envs_per_actor", "average_updates", "num_envs"]
)
def test_a_setting_that_changes_learning_takes_another_folder(name):
    usual, other = (resolve("gridworld", None, given).folder.path for given in ({}, {name: 2000}))
    assert usual == Path("runs/gridworld") != other


@pytest.mark.parametrize(
    ("flags", "groups"),
    [
        ("--total-steps 256 512", {"total_steps=256", "total_steps=512"}),
        (
            "--total-steps 256 512 --num-envs 2 4",
            {f"num_envs={n}, total_steps={steps}" for n in (2, 4) for steps in (256, 512)},
        ),
        ("--total-steps 256 --precision fp32 bf16", {"precision=fp32", "precision=bf16"}),
        ("--total-steps 256 --max-time 1m 2m", {"max_time=60", "max_time=120"}),
        (
            "--total-steps 256 --device cpu auto",
            {f"mine:Task, device={d}" for d in ("cpu", "auto")},
        ),
    ],
)
def test_a_plot_keeps_the_cells_of_a_sweep_apart(flags, groups):
    swept(f"{flags} --out s")
    assert plotted("s") == dict.fromkeys(groups, 1)


def test_two_runs_of_one_seed_count_once(capsys):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        drqn.train(**BRIEF, run_dir=f"all/{name}", seed=seed)
    assert plotted("all") == {"mine:Task": 2}
    assert "all/b repeats all/a" in capsys.readouterr().err


@pytest.mark.parametrize("out", ["", "--out runs/s"])
def test_a_sweep_that_grows_trains_only_its_new_cells(out):
    assert swept(f"--total-steps 256 --core gru --seeds 2 {out}") == 2
    assert swept(f"--total-steps 256 --core gru none --seeds 2 {out}") == 2
    assert swept(f"--total-steps 256 --core gru none --seeds 2 {out}") == 0
    assert plotted("runs") == {"core=gru": 2, "core=none": 2}


@pytest.mark.parametrize(("before", "now"), [("", "--gamma 0.5"), ("--gamma 0.5", "")])
def test_every_seed_of_a_sweep_must_be_the_same_experiment(before, now, capsys):
    swept(f"--total-steps 256 --seed 0 {before} --out s")
    assert main(shlex.split(f"{SWEEP} --total-steps 256 --seed 2 0 {now} --out s")) == 1
    assert "seed=0 holds a run with other --gamma" in capsys.readouterr().err


def test_what_a_sweep_chooses_for_this_machine_is_not_recorded():
    (cell,) = make_cells(None, None, {name: [value] for name, value in BRIEF.items()}, "s")
    JobHere(cell, {"device": "cpu", "replay_bytes": 10**8, "max_time": 50.0})
    saved = read_config(cell.folder.config).settings
    assert (saved["device"], saved.get("replay_bytes"), saved.get("max_time")) == (
        "auto",
        None,
        None,
    )


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("mine/checkpoints/best.safetensors", "train --env CartPole-v1 --run-dir mine"),
        ("mine/checkpoints/replay.chunks", "train --env CartPole-v1 --run-dir mine"),
        ("mine/error.log", "train --env CartPole-v1 --run-dir mine"),
        ("results.csv", "plot run --out results"),
        ("results.png", "plot run --out results"),
        ("run/policy.onnx", "export run"),
    ],
)
def test_a_file_that_drqn_did_not_write_is_kept(file, command):
    drqn.train(**BRIEF, run_dir="run")
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text("precious")
    assert main(command.split()) == 1
    assert Path(file).read_text() == "precious"


def test_a_file_that_drqn_wrote_or_that_is_named_in_full_is_replaced():
    drqn.train(**BRIEF, run_dir="run")
    Path("results.csv").write_text("old")
    for out in ("results.csv", "results", "results"):
        assert main(["plot", "run", "--out", out]) == 0
    assert Path("results.csv").read_text().startswith("group,")


@dataclass(frozen=True)
class Truth:
    """What a run really is."""

    pay: int
    gamma: float
    seed: int


PROJECTS, PICKS = st.integers(0, 1), st.integers(0, 100)
CHOICES = {"gamma": st.sampled_from([0.5, 0.9]), "seed": st.integers(0, 1)}


class Researcher(RuleBasedStateMachine):
    """Works in a project and in copies of it. Each version of the code has a score of its own."""

    def __init__(self):
        super().__init__()
        self.root = Path(mkdtemp(dir=Path.cwd()))
        write_project(first := self.root / "p0", pay=1)
        self.pays, self.truths = {first: 1}, {}
        (first / "plot.csv").write_text("precious")

    def project(self, pick):
        return list(self.pays)[pick % len(self.pays)]

    def take_in(self, project):
        """Every run that is new was trained with the project's present code."""
        for config in project.glob("runs/**/config.toml"):
            saved = read_config(config).settings
            truth = Truth(self.pays[project], saved["gamma"], saved["seed"])
            known = self.truths.setdefault(config.parent, truth)
            assert known == replace(truth, pay=known.pay)

    @rule(pick=PROJECTS, steps=st.sampled_from([256, 512]), interrupted=st.booleans(), **CHOICES)
    def train(self, pick, steps, interrupted, gamma, seed):
        project, limit = self.project(pick), {"max_time": 1e-9} if interrupted else {}
        with chdir(project):
            given = BRIEF | limit | {"total_steps": steps, "gamma": gamma, "seed": seed}
            result = drqn.train(**given)
        self.take_in(project)
        assert self.truths[project / result.run_dir] == Truth(self.pays[project], gamma, seed)
        assert result.eval_return_mean == self.pays[project]

    @rule(pick=PICKS, resumes=st.booleans())
    def use_a_run(self, pick, resumes):
        for folder, truth in list(self.truths.items())[pick % max(1, len(self.truths)) :][:1]:
            edited = truth.pay != next(p for f, p in self.pays.items() if f in folder.parents)
            with pytest.raises(drqn.DrqnError, match="other code") if edited else nullcontext():
                if resumes:
                    assert drqn.train(run_dir=folder, total_steps=512).eval_return_mean == truth.pay
                else:
                    assert drqn.evaluate(folder, episodes=1).return_mean == truth.pay

    @rule(pick=PROJECTS)
    def copy(self, pick):
        old, new = self.project(pick), self.root / f"p{len(self.pays)}"
        shutil.copytree(old, new)
        self.pays[new] = self.pays[old]
        inside = [folder for folder in self.truths if old in folder.parents]
        self.truths |= {new / folder.relative_to(old): self.truths[folder] for folder in inside}

    @rule(pick=PROJECTS, pay=st.integers(1, 3))
    def edit(self, pick, pay):
        edit(project := self.project(pick), pay)
        self.pays[project] = pay

    @rule(pick=PROJECTS, gammas=st.sampled_from(["0.5", "0.5 0.9"]), seeds=st.integers(1, 2))
    def sweep(self, pick, gammas, seeds):
        with chdir(project := self.project(pick)):
            swept(flags := f"--total-steps 256 --gamma {gammas} --seeds {seeds}")
            assert swept(flags) == 0
        self.take_in(project)
        cells = {t for f, t in self.truths.items() if project in f.parents and "sweep-" in str(f)}
        pay = self.pays[project]
        assert cells >= {Truth(pay, float(g), s) for g in gammas.split() for s in range(seeds)}

    @rule(pick=PROJECTS)
    def plot(self, pick):
        with chdir(self.project(pick)):
            assert main(["plot", str(self.root)]) == 1  # plot.csv is the user's
        if not any(self.root.rglob("metrics.jsonl")):
            return
        runs, seen = find_runs([self.root]), defaultdict(list)
        for label, members in group(runs).items():
            truths = [self.truths[member.folder.path] for member in members]
            assert len({(truth.pay, truth.gamma) for truth in truths}) == 1
            assert len(set(truths)) == len(truths)
            for member, truth in zip(members, truths, strict=True):
                assert {row["actor_return_mean"] for row in member.rows()} == {truth.pay}
                effort = member.experiment.settings
                seen[truth, effort.total_steps, effort.max_time].append(label)
        assert all(len(labels) == 1 for labels in seen.values())
        assert {truth for truth, *_ in seen} == {self.truths[run.folder.path] for run in runs}

    @invariant()
    def foreign_files_are_whole(self):
        assert all((project / "plot.csv").read_text() == "precious" for project in self.pays)

    def teardown(self):
        self.plot(0)


def test_no_sequence_of_commands_counts_pools_or_scores_a_run_wrongly():
    budget = settings(
        max_examples=12, stateful_step_count=14, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(Researcher, settings=budget)
