"""The table, CSV file and plot of a scaling experiment."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from matplotlib.figure import Figure

from ..common.errors import DrqnError, wrap_errors
from .files import save_figure, write_csv


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    """The speeds of a run with one number of actors."""

    actors: int
    live_actors: int  # the fewest while it was taken
    steps_per_second: float
    efficiency: float = 1.0  # steps for each actor, as a share of that with the fewest actors
    updates_per_second: float
    replay_ratio: float
    weight_lag: float  # updates
    redis_in_mb_per_second: float
    redis_out_mb_per_second: float
    bottleneck: str


COLUMNS = {  # heading and format
    "actors": ("actors", "d"),
    "live_actors": ("live actors", "d"),
    "steps_per_second": ("steps/s", ",.0f"),
    "efficiency": ("efficiency", ".0%"),
    "updates_per_second": ("updates/s", ".1f"),
    "replay_ratio": ("replay ratio", ".2f"),
    "weight_lag": ("weight lag", ".1f"),
    "redis_in_mb_per_second": ("Redis in MB/s", ".1f"),
    "redis_out_mb_per_second": ("Redis out MB/s", ".1f"),
    "bottleneck": ("bottleneck", "s"),
}
PANELS = [name for name in COLUMNS if name not in ("actors", "bottleneck")]


class ScalingReport:
    """The measurements so far. Its files are rewritten after each, so little can be lost."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._measurements = folder, list[Measurement]()
        self._table, self._csv, self._plot = (folder / f"scale.{s}" for s in ("md", "csv", "png"))
        for path in (self._table, self._csv, self._plot):
            if path.exists():
                raise DrqnError(f"{path} would be overwritten; choose another --out.")

    def begin(self) -> None:
        with wrap_errors(f"Creating {self.folder}"):
            self.folder.mkdir(parents=True, exist_ok=True)

    def add(self, new: Measurement) -> None:
        first = next(iter(self._measurements), new)
        ideal = first.steps_per_second * new.actors / first.actors
        self._measurements.append(replace(new, efficiency=ideal and new.steps_per_second / ideal))
        write_csv(self._csv, [asdict(measurement) for measurement in self._measurements])
        with wrap_errors(f"Writing {self._table}"):
            self._table.write_text(f"{self}\n", "utf-8")
        save_figure(self._plot, self._figure())

    def __str__(self) -> str:
        """The table, in Markdown."""
        headings = [heading for heading, _ in COLUMNS.values()]
        lines = [headings, ["-" * len(heading) for heading in headings]]
        for row in self._measurements:
            cells = (f"{getattr(row, n):>{len(h)}{form}}" for n, (h, form) in COLUMNS.items())
            lines.append(list(cells))
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _figure(self) -> Figure:
        figure, rows = Figure((12, 5.5), layout="constrained"), self._measurements
        actors = [row.actors for row in rows]
        for axes, name in zip(figure.subplots(2, 4, sharex=True).flat, PANELS, strict=True):
            heights = [getattr(row, name) for row in rows]
            axes.plot(actors, heights, marker="o")
            axes.set_xscale("log", base=2)
            axes.set_xticks(actors, [f"{row.actors}\n{row.bottleneck}" for row in rows])
            axes.minorticks_off()
            axes.set(title=COLUMNS[name][0], ylim=(0, 1.1 * max(heights) or 1))
        figure.supxlabel("actors, and the busiest role")
        return figure
