"""The loop that watches a crew: it logs, shows, saves and decides when to stop."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec.structs import replace
from safetensors.torch import load

from ..common.errors import DrqnError
from ..common.settings import Settings
from ..learner.checkpoint import Checkpoint, Header, encode_checkpoint
from ..runs.display import Display
from ..runs.folder import RunFolder
from ..runs.metrics import MetricsLog
from ..runs.monitor import Monitor
from .crew import Crew


class Driver:
    def __init__(
        self, crew: Crew, settings: Settings, folder: RunFolder, header: Header, monitor: Monitor
    ) -> None:
        self._crew, self._settings, self._folder, self._header = crew, settings, folder, header
        self._monitor = monitor
        self._logged = header.progress.env_steps

    def run(self, interrupted: Callable[[], bool]) -> Checkpoint:
        with (
            closing(MetricsLog(self._folder, self._logged)) as metrics,
            closing(Display(self._settings, self._monitor.row)) as display,
        ):
            try:
                self._watch(interrupted, metrics, display)
            except Exception:
                with suppress(DrqnError):  # keep what was learned, if the learner is still sound
                    if self._monitor.progress().updates > self._header.progress.updates:
                        self._save()
                raise
            self._log(metrics, every=1)
            return self._save()

    def _watch(
        self, interrupted: Callable[[], bool], metrics: MetricsLog, display: Display
    ) -> None:
        settings, saved = self._settings, time.monotonic()
        deadline = saved + (settings.max_time or math.inf)
        while not (self._monitor.replay.finished or interrupted() or time.monotonic() >= deadline):
            self._monitor.absorb(self._crew.advance())
            self._log(metrics, settings.log_interval)
            display.refresh()
            if time.monotonic() - saved >= settings.checkpoint_interval:
                self._save()
                saved = time.monotonic()
        self._monitor.absorb(self._crew.pause())

    def _log(self, metrics: MetricsLog, every: int) -> None:
        env_steps = self._monitor.replay.env_steps
        if env_steps // every > self._logged // every:
            metrics.write(self._monitor.row())
            self._monitor.begin_next_row()
            self._logged = env_steps

    def _save(self) -> Checkpoint:
        updates, tensors = self._crew.snapshot()
        progress = replace(self._monitor.progress(), updates=updates)
        checkpoint = Checkpoint(replace(self._header, progress=progress), load(tensors))
        self._folder.save_checkpoint(progress.env_steps, encode_checkpoint(checkpoint))
        return checkpoint
