"""Runs the comparisons of docs/comparisons.md, prints their tables and draws their curves.

usage: .venv/bin/python benchmarks/methods.py [COMPARISON…]    (needs the `benchmarks` extra)

Runs go to runs/methods/, and one that has ended is not repeated. Serial runs take a core each, side
by side, and their seeds decide their scores. The others have the machine to themselves.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import numpy as np
from comparisons import COMPARISONS, Comparison
from matplotlib.figure import Figure

import drqn

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs" / "figures"


@dataclass(frozen=True)
class Run:
    comparison: Comparison
    label: str
    seed: int

    @property
    def settings(self):
        return self.comparison.shared | self.comparison.arms[self.label]

    @property
    def folder(self):
        return ROOT / "runs" / "methods" / self.comparison.name / f"{self.label}-{self.seed}"

    def read(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def train(self):
        if not (self.folder / "summary.json").exists():
            with redirect_stdout(sys.stderr):
                drqn.train(**self.settings, seed=self.seed, run_dir=self.folder, eval_episodes=0)

    def evaluate(self):
        """At each flicker. The first run of all also gives the score of random play."""
        comparison, path = self.comparison, self.folder / "evaluations.jsonl"
        trials = [{"flicker": flicker} for flicker in comparison.flickers]
        if self == runs_of(comparison)[0] and comparison.random_play:
            trials.append({"epsilon": 1})
        if not path.exists():
            results = [drqn.evaluate(self.folder, comparison.episodes, **each) for each in trials]
            path.write_text("".join(json.dumps(asdict(result)) + "\n" for result in results))

    def complete(self):
        self.train()
        self.evaluate()


def runs_of(comparison, label=None):
    labels = [label] if label else comparison.arms
    return [Run(comparison, each, seed) for each in labels for seed in comparison.seeds]


def print_table(comparison):
    print(f"\n{comparison.name}\n\n| Arm | Steps | Score | Each seed (95% interval) |")
    for label in comparison.arms:
        found = [run.read("evaluations.jsonl")[0] for run in runs_of(comparison, label)]
        each = (
            "{:.2f} ({:.2f} to {:.2f})".format(f["return_mean"], *f["return_interval"])
            for f in found
        )
        mean = fmean(f["return_mean"] for f in found)
        print(f"| {label} | {found[0]['env_steps']:,} | {mean:.2f} | {', '.join(each)} |")
    if comparison.random_play:
        found = runs_of(comparison)[0].read("evaluations.jsonl")[-1]
        print(f"| random | | {found['return_mean']:.2f} | {found['return_interval']} |")


def learning_curve(run):
    rows = [row for row in run.read("metrics.jsonl") if row["actor_return_mean"] is not None]
    return [row["env_steps"] for row in rows], [row["actor_return_mean"] for row in rows]


def flicker_curve(run):
    rows = run.read("evaluations.jsonl")[: len(run.comparison.flickers)]
    kept = [100 * row["return_mean"] / rows[0]["return_mean"] for row in rows]
    return [row["flicker"] for row in rows], kept


def draw(comparison, axes):
    """Each arm's mean over seeds, in a band from its worst seed to its best."""
    over_flicker = len(comparison.flickers) > 1
    for label in comparison.arms:
        curves = list(
            map(flicker_curve if over_flicker else learning_curve, runs_of(comparison, label))
        )
        x = max((curve[0] for curve in curves), key=lambda steps: steps[0])
        y = np.array([np.interp(x, *curve) for curve in curves])
        axes.plot(x, y.mean(0), label=label)
        axes.fill_between(x, y.min(0), y.max(0), alpha=0.2)
        if over_flicker:
            print(f"| {label}, % kept |", " | ".join(f"{kept:.0f}" for kept in y.mean(0)), "|")
    axes.set(title=comparison.title, xlabel="flicker" if over_flicker else "steps")
    axes.set_ylabel("% of the score kept" if over_flicker else "exploring actors' score")
    axes.xaxis.set_major_formatter("{x:g}" if over_flicker else lambda x, _: f"{x / 1000:,.0f}k")
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    if len(comparison.arms) > 1:
        axes.figure.legend(
            loc="outside lower center", ncols=2 + len(comparison.arms) % 2, frameon=False
        )


def main(names):
    chosen = [comparison for comparison in COMPARISONS if not names or comparison.name in names]
    runs = [run for comparison in chosen for run in runs_of(comparison)]
    for run in runs:
        if not run.settings.get("serial"):
            run.train()
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(Run.complete, runs))
    FIGURES.mkdir(exist_ok=True)
    for comparison in chosen:
        print_table(comparison)
        figure = Figure((4.6, 3.3), layout="constrained")
        draw(comparison, figure.subplots())
        figure.savefig(FIGURES / f"{comparison.name}.png", dpi=90)


if __name__ == "__main__":
    main(sys.argv[1:])
