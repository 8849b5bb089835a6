"""`drqn plot`: curves of groups of runs, with bootstrap intervals over their seeds."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ..common.errors import DrqnError, suggestion
from ..common.log import log
from ..common.types import Array
from .files import check_ours, save_figure, write_csv
from .groups import Run, find_runs, group

POINTS, RESAMPLES = 200, 2000
FORMATS = (".png", ".svg", ".csv")
X_AXES = {"steps": "env_steps", "time": "wall_seconds", "updates": "updates"}
TITLES = {
    "env_steps": "environment steps",
    "wall_seconds": "wall-clock seconds",
    "actor_return_mean": "exploring actors' score",
    "actor_reward_mean": "exploring actors' reward a step",
    "return_mean": "policy's score",
    "flicker": "probability that an observation is blank",
}


class Curve(NamedTuple):
    """A mean over runs at some points, with its 95% interval."""

    x: Array
    mean: Array
    low: Array
    high: Array
    runs: Array  # that reach each point


def summarize(x: Array, values: Array) -> Curve:
    """The curve of values [runs, points], which hold NaN where a run has none."""
    reached = ~np.isnan(values)
    kept = reached.any(0)
    values, reached, count = np.nan_to_num(values[:, kept]), reached[:, kept], len(values)
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    mean, totals = values.sum(0) / reached.sum(0), draws @ reached.astype(float)
    means = np.where(totals > 0, draws @ values / np.maximum(totals, 1), mean)
    low, high = np.percentile(means, [2.5, 97.5], axis=0)
    return Curve(x[kept], mean, low, high, reached.sum(0))


def _series(run: Run, x: str, y: str) -> Array:
    """A run's points, as [rows, 2]."""
    points = [(row[x], row[y]) for row in run.rows() if row.get(y) is not None]
    if not points:
        log(f"{run.folder.path} has logged no {y} yet, and is left out.")
    return np.array(points, float)


def _learning_curve(runs: list[Run], x: str, y: str) -> Curve | None:
    if not (series := [points.T for run in runs if len(points := _series(run, x, y))]):
        return None
    # Runs begin and end a little apart, and a point with fewer of them would jump.
    starts, ends = (np.array([xs[at] for xs, _ in series]) for at in (0, -1))
    slack = 0.05 * ends.max()
    first = starts[starts <= starts.min() + slack].max()
    last = ends[ends >= ends.max() - slack].min()
    grid = np.unique(np.linspace(first, last, POINTS))
    return summarize(grid, np.array([np.interp(grid, a, b, np.nan, np.nan) for a, b in series]))


def _flicker_curve(runs: list[Run], flickers: Sequence[float], **options: Any) -> Curve:
    from ..runs.saved import evaluate  # torch takes seconds

    rates = sorted(set(flickers))
    scores = [
        [evaluate(r.folder.path, flicker=p, **options).return_mean for p in rates] for r in runs
    ]
    return summarize(np.array(rates), np.array(scores))


def plot(
    paths: Sequence[str | Path],
    out: Path,
    x: str = "env_steps",
    y: str | None = None,
    flickers: Sequence[float] = (),
    episodes: int = 30,
    checkpoint: str = "latest",
    env_dir: str | None = None,
) -> list[Path]:
    """Draws runs into `out`, or into each format if it has no suffix, and returns the files."""
    if not out.parent.is_dir():
        raise DrqnError(f"The folder {out.parent} does not exist.")
    if out.suffix[1:].isalpha() and out.suffix.lower() not in FORMATS:
        raise DrqnError(f"--out must end in {', '.join(FORMATS)} or nothing, not {out.suffix}.")
    files = [out]
    if out.suffix.lower() not in FORMATS:
        files = [Path(f"{out}{suffix}") for suffix in FORMATS]
        for file in files:
            check_ours(file, ",low,high,runs")
    groups = group(runs := find_runs(paths))
    if y is None:  # a task whose episodes never end has no score
        scored = any(row.get("actor_return_mean") is not None for r in runs for row in r.rows())
        y = "actor_return_mean" if scored else "actor_reward_mean"
    elif not any(y in row and y != "bottleneck" for run in runs for row in run.rows()):
        known = {name for run in runs for row in run.rows() for name in row} - {"bottleneck"}
        raise DrqnError(f"No run has the metric {y!r:.80}{suggestion(y, known)}")
    if flickers:
        x, y = "flicker", "return_mean"
        options = {"episodes": episodes, "checkpoint": checkpoint, "env_dir": env_dir}
        curves = {k: _flicker_curve(g, flickers, **options) for k, g in groups.items()}
    else:
        curves = {k: curve for k, g in groups.items() if (curve := _learning_curve(g, x, y))}
    if not curves:
        raise DrqnError(f"No run has logged {y} yet.")
    envs = {run.experiment.settings.env for run in runs}
    for file in files:
        if file.suffix.lower() == ".csv":
            write_csv(file, _rows(curves, x, y))
        else:
            save_figure(file, _figure(curves, x, y, envs.copy().pop() if len(envs) == 1 else ""))
    return files


def _rows(curves: dict[str, Curve], x: str, y: str) -> list[dict[str, object]]:
    return [
        dict(zip(("group", x, y, "low", "high", "runs"), (label, *point), strict=True))
        for label, c in curves.items()
        for point in zip(*(a.tolist() for a in (c.x, c.mean, c.low, c.high, c.runs)), strict=True)
    ]


def _figure(curves: dict[str, Curve], x: str, y: str, title: str) -> Figure:
    labels = [
        textwrap.fill(f"{label} ({curve.runs.max()} run{'s' * int(curve.runs.max() > 1)})", 60)
        for label, curve in curves.items()
    ]
    columns = 2 if max(map(len, labels)) < 40 else 1
    legend_lines = sum(label.count("\n") + 1 for label in labels) / columns
    figure = Figure((6.4, 3.6 + 0.22 * legend_lines), layout="constrained")
    axes, lines = figure.subplots(), []
    for index, curve in enumerate(curves.values()):
        colour, dashes = colormaps["tab10"](index % 10), ("-", "--", ":", "-.")[index // 10 % 4]
        marker = "o" if len(curve.x) < POINTS / 4 else None
        lines += axes.plot(curve.x, curve.mean, color=colour, linestyle=dashes, marker=marker)
        axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel=TITLES.get(x, x), ylabel=TITLES.get(y, y))
    axes.set_title(title, parse_math=False)
    if x in ("env_steps", "updates"):
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend = figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
