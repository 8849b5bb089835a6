"""A run's folder. Every file in it is either appended to or replaced atomically."""

import fcntl
import json
import os
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common.errors import DrqnError, describe
from ..common.notices import notice
from .config import Config, read_config

if TYPE_CHECKING:
    from ..learner.checkpoint import Checkpoint

CHECKPOINTS_KEPT = 3


def write_atomically(path: Path, parts: Iterable[bytes]) -> None:
    partial = path.with_name(f".partial{path.suffix}")
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise DrqnError(f"Could not write {path} ({describe(error)}).") from error
    finally:
        partial.unlink(missing_ok=True)


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.toml"
        self.metrics = self.path / "metrics.jsonl"
        self.summary = self.path / "summary.json"
        self.error_log = self.path / "error.log"
        self._checkpoints = self.path / "checkpoints"
        self.best = self._checkpoints / "best.safetensors"
        self.replay = self._checkpoints / "replay.chunks"

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return sorted(self._checkpoints.glob("step-*.safetensors"), reverse=True)

    def saved_config(self) -> Config | None:
        """None if there is nothing to resume. Refuses a folder where a new run would do harm."""
        config = read_config(self.config) if self.config.exists() else Config()
        if config.format_version is None:
            for path in (self.config, self.metrics, self.summary, *self.checkpoints()):
                if path.exists():
                    raise DrqnError(
                        f"{self.path} is not a run folder, and a run there would overwrite "
                        f"{path.name}; choose another --run-dir."
                    )
        elif self.checkpoints():
            return config
        elif self.summary.exists():
            raise DrqnError(f"The run in {self.path} has no checkpoints left to resume from.")
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The lock dies with its process, however that ends."""
        try:
            self._checkpoints.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("w")
        except OSError as error:
            raise DrqnError(f"Could not write to {self.path} ({describe(error)}).") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DrqnError(f"Another run is using {self.path}.") from None
            yield

    def latest_checkpoint(self) -> "Checkpoint":
        """The newest that is whole."""
        from ..learner.checkpoint import DamagedCheckpointError, read_checkpoint

        for path in self.checkpoints():
            try:
                return read_checkpoint(path)
            except DamagedCheckpointError as error:
                notice(error)
        raise DrqnError(f"{self.path} holds no usable checkpoint.")

    def best_checkpoint(self) -> "Checkpoint":
        from ..learner.checkpoint import read_checkpoint

        if not self.best.exists():
            raise DrqnError(f"{self.path} has no best checkpoint; use the latest.")
        return read_checkpoint(self.best)

    def save_checkpoint(self, env_steps: int, content: bytes) -> None:
        path = self._checkpoints / f"step-{env_steps:014d}.safetensors"
        write_atomically(path, [content])
        # Counted back from this one: any with more steps is damaged, or the run had resumed there.
        for old in [other for other in self.checkpoints() if other <= path][CHECKPOINTS_KEPT:]:
            old.unlink()

    def log_error(self, error: BaseException) -> None:
        with suppress(OSError), self.error_log.open("a", encoding="utf-8") as file:
            print(time.strftime("%Y-%m-%d %H:%M:%S"), file=file)
            traceback.print_exception(error, file=file)

    def save_summary(self, summary: dict[str, Any]) -> None:
        write_atomically(self.summary, [json.dumps(summary, indent=2).encode(), b"\n"])
