"""The main loop of a run."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec.structs import replace
from safetensors.torch import load

from ..common.config.settings import Settings
from ..common.errors import DivergedError, DrqnError
from ..common.log import log
from ..learner.checkpoint import Checkpoint, Header
from ..runs.display import Display
from ..runs.metrics import MetricsLog
from ..runs.monitor import Monitor
from .saver import Saver
from .signals import CaughtSignals
from .start import StartedRun

# From a signal, which commonly gives 30 seconds, until the driver stops waiting for each.
LEARNER_SECONDS, REPLAY_SECONDS = 15, 22
BEST_SECONDS = 10  # between looks at the score, unless saving would take more than this share:
BEST_SHARE = 0.05


class Driver:
    """Advances a runner, logs, shows progress, saves, and decides when to stop."""

    def __init__(
        self,
        run: StartedRun,
        settings: Settings,
        header: Header,
        monitor: Monitor,
        metrics: MetricsLog,
        saver: Saver,
        caught: CaughtSignals,
    ) -> None:
        self._advance, self._runner = run.advance, run.runner
        self._settings, self._header = settings, header
        self._monitor, self._metrics, self._saver = monitor, metrics, saver
        self._caught = caught
        self._logged = header.progress.env_steps
        self._best_at = time.monotonic() + BEST_SECONDS

    def run(self) -> Checkpoint:
        with closing(Display(self._settings, self._monitor.row)) as display:
            try:
                with self._runner.guarded(lambda: bool(self._caught), self._rescue):
                    self._watch(display)
            except DivergedError:
                raise
            except Exception:
                self._rescue()
                raise
            checkpoint = self._checkpoint()
            self._log(every=1)
            self._saver.save(checkpoint)
        self._saver.finish(lambda: self._caught.older_than(REPLAY_SECONDS))
        return checkpoint

    def _rescue(self) -> None:
        """Saves what was learned before a failure."""
        with suppress(DrqnError):
            if self._monitor.progress().updates > self._header.progress.updates:
                self._caught.first_at = min(self._caught.first_at, time.monotonic())  # as hurried
                checkpoint = self._checkpoint()
                self._saver.save(checkpoint)
                steps = checkpoint.header.progress.env_steps
                log(f"Saved {steps:,} steps; the same command resumes.")
                self._saver.finish(lambda: self._caught.older_than(REPLAY_SECONDS))

    def _watch(self, display: Display) -> None:
        settings, saved = self._settings, time.monotonic()
        deadline = saved + (settings.max_time or math.inf)
        while not (self._monitor.replay.finished or self._caught or time.monotonic() >= deadline):
            self._advance()
            self._log(settings.log_interval)
            display.refresh()
            if time.monotonic() - saved >= settings.checkpoint_interval:
                self._on_the_way(self._saver.save)
                saved = time.monotonic()
            elif time.monotonic() >= self._best_at:
                self._save_any_record()
        self._runner.pause()

    def _log(self, every: int) -> None:
        env_steps = self._monitor.replay.progress.env_steps
        if env_steps // every > self._logged // every:
            self._metrics.write(self._monitor.row())
            self._monitor.begin_next_row()
            self._logged = env_steps

    def _checkpoint(self) -> Checkpoint:
        tensors = load(self._runner.snapshot(lambda: self._caught.older_than(LEARNER_SECONDS)))
        progress, score = self._monitor.progress(), self._monitor.score()
        policy = self._monitor.chooser.best
        header = replace(self._header, progress=progress, score=score, policy=policy)
        return Checkpoint(header, tensors)

    def _save_any_record(self) -> None:
        began, score = time.monotonic(), self._monitor.score()
        if score is not None and self._saver.is_best(score):
            self._on_the_way(self._saver.save_if_best)
        self._best_at = began + max(BEST_SECONDS, (time.monotonic() - began) / BEST_SHARE)

    def _on_the_way(self, save: Callable[[Checkpoint], None]) -> None:
        """Saves, and goes on if that fails: a disk that is full now may have room later."""
        checkpoint = self._checkpoint()
        try:
            save(checkpoint)
        except DrqnError as error:
            log(f"{error} Training goes on, and the checkpoints before are kept.")
