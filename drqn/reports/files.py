"""Writing a report's files."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from ..common.errors import DrqnError, wrap_errors

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SIGNATURE = "drawn by drqn"  # in a figure's metadata


def check_ours(path: Path, last_columns: str) -> None:
    """Refuses to replace a figure, or a CSV file with other columns, that drqn did not write."""
    if not (path.exists() or path.is_symlink()):
        return
    with wrap_errors(f"Reading {path}"), path.open("rb") as file:
        start = file.read(2000).decode("latin-1")
    is_table = start.partition("\r\n")[0].endswith(last_columns) and start.startswith("group,")
    if not (is_table if path.suffix == ".csv" else SIGNATURE in start):
        raise DrqnError(f"drqn did not write {path}; to replace it, name it in full with --out.")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with wrap_errors(f"Writing {path}"), path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])


def _cell(value: object) -> object:
    """A value for CSV, quoted if a spreadsheet would run it as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def save_figure(path: Path, figure: Figure) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    with wrap_errors(f"Writing {path}"), rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=120, metadata={"Description": SIGNATURE})
