"""The default settings on memory and control tasks: the tables of docs/memory.md.

usage: .venv/bin/python benchmarks/memory.py recall | popgym | control | mazes | ablation [START…]

Each is a sweep in runs/memory/, so a run that has ended is not repeated. `control` needs Box2D.
With any START, it plays only the rows whose names begin so.
"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from drqn.tools.grid import make_cells
from drqn.tools.sweep import sweep

RUNS = Path(__file__).parents[1] / "runs" / "memory"
SEEDS = (1, 2, 3)  # the defaults were chosen with seed 0
FAMILIES = (
    "Autoencode Battleship Concentration CountRecall HigherLower MineSweeper MultiarmedBandit "
    "NoisyPositionOnlyCartPole NoisyPositionOnlyPendulum PositionOnlyCartPole PositionOnlyPendulum "
    "RepeatFirst RepeatPrevious"
)
TUNED_ON = "RepeatPreviousHard CountRecallEasy AutoencodeEasy BattleshipEasy MineSweeperEasy"
TUNED_ON += " ConcentrationEasy RepeatFirstMedium NoisyPositionOnlyPendulumEasy"
ABLATIONS = {
    "the default": {},
    "γ 0.99 alone": {"extra_gammas": "none"},
    "Adam": {"optimizer": "adam"},
    "no oscillators": {"core": "phases+taken,attention"},
    "no phases": {"core": "lru+taken,attention"},
    "no attention": {"core": "lru+phases+taken"},
    "no memory of actions": {"core": "lru+phases,attention"},
}
SHORT = {"replay_ratio": 2, "memoryless_head": True}
ABLATED = {  # the steps of each task, and its variants
    "RepeatPreviousHard": (2.5e5, [*ABLATIONS][:-1]),
    "CountRecallEasy": (2.5e5, [*ABLATIONS][:-1]),
    "AutoencodeEasy": (6e5, ["the default", "γ 0.99 alone", "no attention"]),
    "BattleshipEasy": (2.5e5, ["the default", "no memory of actions"]),
}


class Row(NamedTuple):
    label: str
    env: str
    steps: float
    seeds: tuple = SEEDS
    settings: dict = {}  # noqa: RUF012 - never changed


def popgym(task, steps, *more, label=""):
    return Row(f"{task}{label}", f"popgym-{task}-v0", steps, *more)


def whole(env, steps, *more):
    return Row(env, env, steps, *more)


TABLES = {
    "recall": [
        popgym("RepeatPreviousMedium", 5e5),
        popgym("RepeatPreviousHard", 5e5),
        popgym("CountRecallEasy", 5e5),
        popgym("AutoencodeEasy", 5e5),
    ],
    "popgym": [
        popgym(family + level, 2e6, SEEDS[:1])
        for family in FAMILIES.split()
        for level in ("Easy", "Medium", "Hard")
    ],
    "control": [
        whole("CartPole-v1", 5e4),
        whole("Acrobot-v1", 1e5),
        whole("MountainCar-v0", 2e5),
        whole("LunarLander-v3", 4e5),
        whole("Pendulum-v1", 1e5),
    ],
    "mazes": [
        whole("MiniGrid-MemoryS11-v0", 2e6, SEEDS[:1]),
        # One random step in its 250 loses an episode, so at ε 0.001 no policy would pass 0.8.
        whole("drqn/PassiveTMaze-v0", 3e6, SEEDS[:1], {"eval_epsilon": 0}),
        whole("MiniGrid-MemoryS7-v0", 1.5e6, SEEDS[:2]),
        Row("The same, cut short", "MiniGrid-MemoryS7-v0", 8e5, SEEDS[:1]),
    ],
    "ablation": [
        popgym(task, steps, SEEDS[:1], SHORT | ABLATIONS[label], label=f", {label}")
        for task, (steps, labels) in ABLATED.items()
        for label in labels
    ],
}


def cells_of(row, folder):
    settings = {"env": row.env, "total_steps": row.steps, "eval_episodes": 100} | row.settings
    axes = {name: [value] for name, value in settings.items()} | {"seed": row.seeds}
    return make_cells(None, None, axes, folder / row.label.replace("/", "-"))


def run(name, runs=RUNS, starts=("",)):
    chosen = [row for row in TABLES[name] if row.label.startswith(starts)]
    if not chosen:
        sys.exit(f"No row of {name} begins with {' or '.join(starts)}.")
    rows = [(row, cells_of(row, runs / name)) for row in chosen]
    with redirect_stdout(sys.stderr):
        sweep([cell for _, cells in rows for cell in cells], None)
    print("| Task | Steps | Score | Each seed | Seconds |")
    means = {}
    for row, cells in rows:
        found = [cell.summary() for cell in cells]
        scores = [summary["eval_return_mean"] for summary in found]
        means[row.label], each = fmean(scores), ", ".join(f"{score:.2f}" for score in scores)
        seconds = fmean(summary["wall_seconds"] for summary in found)
        print(
            f"| {row.label} | {row.steps:,.0f} | {means[row.label]:.2f} | {each} | {seconds:.0f} |"
        )
    if name == "popgym" and chosen == TABLES[name]:
        apart = [mean for task, mean in means.items() if task not in TUNED_ON.split()]
        print(f"| all {len(means)} | | {fmean(means.values()):.2f} |")
        print(f"| the {len(apart)} that were not tuned on | | {fmean(apart):.2f} |")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TABLES:
        sys.exit(__doc__)
    run(sys.argv[1], starts=tuple(sys.argv[2:]) or ("",))
