"""Progress for people: a live panel on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from ..common.config.settings import Settings
from ..common.log import format_score
from .metrics import Row

LIVE_SECONDS = 0.5
PLAIN_SECONDS = 10


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _score(row: Row) -> dict[str, str]:
    if (score := row["actor_return_mean"]) is not None:
        return {"exploring actors' score": format_score(score)}
    return {"reward a step": _number(row["actor_reward_mean"], ".3g")}


class Display:
    """Shows the latest row of metrics, at intervals."""

    def __init__(self, settings: Settings, row: Callable[[], Row]) -> None:
        self._settings, self._row = settings, row
        self._console = Console(markup=False, highlight=False)
        self._live = None
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, auto_refresh=False)
            self._live.start()
        self._started = self._shown = time.monotonic()

    def refresh(self) -> None:
        if time.monotonic() - self._shown >= (LIVE_SECONDS if self._live else PLAIN_SECONDS):
            with suppress(OSError):  # a closed pipe or terminal must not end the run
                self._show()

    def close(self) -> None:
        with suppress(OSError):
            self._show()
            if self._live:
                self._live.stop()

    def _show(self) -> None:
        self._shown, row = time.monotonic(), self._row()
        done, left = self._outlook(row)
        facts = {
            "steps": f"{row['env_steps']:,} of {self._settings.total_steps:,}",
            "time left": "-" if left is None else str(timedelta(seconds=round(left))),
            **_score(row),
            "epsilon": _number(row["epsilon"], ".2f"),
            "steps/s": _number(row["steps_per_second"], ",.0f"),
            "updates": f"{row['updates']:,}",
            "bottleneck": row["bottleneck"],
        }
        if self._live is None:
            print(f"{done:4.0%}", *(f"{k} {v}" for k, v in facts.items()), sep=" | ", flush=True)
            return
        facts["busy"] = ", ".join(
            f"{role} {row[f'{role}_busy']:.0%}" for role in ("actor", "replay", "learner")
        )
        facts["replay"] = f"{row['stored_steps']:,} steps in {row['stored_bytes'] / 1e6:,.0f} MB"
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim")
        table.add_row(f"{done:.0%}", ProgressBar(1, done, width=40))
        for fact in facts.items():
            table.add_row(*fact)
        self._live.update(table, refresh=True)

    def _outlook(self, row: Row) -> tuple[float, float | None]:
        """The share that is done and the seconds left, by whichever limit is nearer."""
        total, limit = self._settings.total_steps, self._settings.max_time
        shares, waits = [row["env_steps"] / total], []
        if row["steps_per_second"]:
            waits.append((total - row["env_steps"]) / row["steps_per_second"])
        if limit:
            elapsed = time.monotonic() - self._started
            shares.append(elapsed / limit)
            waits.append(limit - elapsed)
        return min(1.0, max(shares)), max(0.0, min(waits)) if waits else None
