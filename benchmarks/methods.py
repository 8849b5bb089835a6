"""Runs the comparisons of docs/comparisons.md, prints their tables and draws their curves.

usage: .venv/bin/python benchmarks/methods.py [COMPARISON…]

Each arm is a sweep over seeds in runs/methods/, so a run that has ended is not repeated. Serial
runs take a core each, side by side. The others have the machine to themselves.
"""

import csv
import sys
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean

from comparisons import COMPARISONS

import drqn
from drqn.reports.curves import plot
from drqn.tools.grid import make_cells
from drqn.tools.sweep import sweep

ROOT = Path(__file__).parents[1]


def cells_of(comparison, label, folder):
    settings = {"serial": False, "eval_episodes": comparison.episodes}
    settings |= comparison.shared | comparison.arms[label]
    axes = {name: [value] for name, value in settings.items() if name != "preset"}
    return make_cells(
        settings.get("preset"), None, axes | {"seed": comparison.seeds}, folder / label
    )


def print_scores(label, cells):
    found = [cell.summary() for cell in cells]
    each = (
        "{:.2f} ({:.2f} to {:.2f})".format(f["eval_return_mean"], *f["eval_return_interval"])
        for f in found
    )
    mean = fmean(f["eval_return_mean"] for f in found)
    print(f"| {label} | {found[0]['env_steps']:,} | {mean:.2f} | {', '.join(each)} |")


def print_shares_kept(table):
    with table.open() as file:
        rows = list(csv.DictReader(file))
    for label in dict.fromkeys(row["group"] for row in rows):
        scores = [float(row["return_mean"]) for row in rows if row["group"] == label]
        print(f"| {label}, % kept |", *(f"{100 * score / scores[0]:.0f} |" for score in scores))


def run(comparison, runs, figures):
    folder = runs / comparison.name
    arms = {label: cells_of(comparison, label, folder) for label in comparison.arms}
    cells = [cell for arm in arms.values() for cell in arm]
    with redirect_stdout(sys.stderr):
        sweep(cells, None if all(cell.settings.serial for cell in cells) else 1)
    print(f"\n{comparison.name}\n\n| Arm | Steps | Score | Each seed (95% interval) |")
    for label, arm in arms.items():
        print_scores(label, arm)
    if comparison.random_play:
        found = drqn.evaluate(cells[0].folder.path, comparison.episodes, epsilon=1)
        print(f"| random | | {found.return_mean:.2f} | {found.return_interval} |")
    options = {"flickers": comparison.flickers, "episodes": comparison.episodes}
    picture, _, table = plot([folder], folder / "curves", **options)
    (figures / f"{comparison.name}.png").write_bytes(picture.read_bytes())
    if comparison.flickers:
        print_shares_kept(table)


if __name__ == "__main__":
    for chosen in COMPARISONS:
        if chosen.name in (sys.argv[1:] or [chosen.name]):
            run(chosen, ROOT / "runs" / "methods", ROOT / "docs" / "figures")
