"""A run's folder. Every file in it is either appended to or replaced atomically."""

import fcntl
import json
import os
import threading
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import psutil

from ..common.errors import DrqnError, describe
from ..common.log import log
from .config import Config, read_config

if TYPE_CHECKING:
    from ..learner.checkpoint import Checkpoint

CHECKPOINTS_KEPT = 3
CONFIG, METRICS, SUMMARY, ERROR_LOG = "config.toml", "metrics.jsonl", "summary.json", "error.log"
CODE_RECORD, LOCK = "code.json", ".lock"
BEST, REPLAY = "checkpoints/best.safetensors", "checkpoints/replay.chunks"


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


def _file(name: str) -> Any:
    return property(lambda folder: folder.path / name)


class RunFolder:
    """A run's files. While it is locked, it follows the folder wherever that is moved."""

    config: Path = _file(CONFIG)
    metrics: Path = _file(METRICS)
    summary: Path = _file(SUMMARY)
    error_log: Path = _file(ERROR_LOG)
    code_record: Path = _file(CODE_RECORD)
    best: Path = _file(BEST)
    replay: Path = _file(REPLAY)

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser()
        self._lock: TextIO | None = None
        self._description: dict[str, bytes] = {}  # the files without which it is no run
        self._following = threading.RLock()

    @property
    def path(self) -> Path:
        with self._following:
            if self._lock and not _is_at(self._lock, self._path / LOCK):
                self._follow(self._lock)
            return self._path

    def checkpoints(self) -> list[Path]:
        """The checkpoints, newest first. A run that was killed early may have only its best."""
        steps = sorted(self.path.glob("checkpoints/step-*.safetensors"), reverse=True)
        return steps or [path for path in [self.best] if path.exists()]

    def saved_config(self) -> Config | None:
        """The config to resume with, if any. It refuses a folder that a new run would harm."""
        config = read_config(self.config) if self.config.exists() else Config()
        if config.format_version is None:
            names = CONFIG, METRICS, SUMMARY, ERROR_LOG, CODE_RECORD, BEST, REPLAY
            for path in (*(self.path / name for name in names), *self.checkpoints()):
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
        """Locks the folder. The lock dies with its process, however that ends."""
        self._lock = _take_lock(self._path)
        try:
            yield
        finally:
            with self._following, self._lock as lock:
                self._lock = None
                fcntl.flock(lock, fcntl.LOCK_UN)  # which an environment's fork would still hold

    def describe(self, files: dict[str, bytes]) -> None:
        """Writes what says which run this is. It is written again if the folder is deleted."""
        self._description = files
        for name, content in files.items():
            with suppress(OSError):  # the writing will say why
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path / name, [content])

    def latest_checkpoint(self) -> "Checkpoint":
        """The newest checkpoint that is whole."""
        from ..learner.checkpoint import DamagedCheckpointError, read_checkpoint

        for path in self.checkpoints():
            try:
                return read_checkpoint(path)
            except DamagedCheckpointError as error:
                log(error)
        raise DrqnError(f"{self.path} holds no usable checkpoint.")

    def best_checkpoint(self) -> "Checkpoint":
        from ..learner.checkpoint import read_checkpoint

        if not self.best.exists():
            raise DrqnError(f"{self.path} has no best checkpoint; use the latest.")
        return read_checkpoint(self.best)

    def save_checkpoint(self, env_steps: int, content: bytes) -> None:
        path = self.best.with_name(f"step-{env_steps:014d}.safetensors")
        with suppress(OSError):  # the writing will say why
            path.parent.mkdir(exist_ok=True)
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

    def _follow(self, lock: TextIO) -> None:
        was, files = self._path, (Path(file.path) for file in psutil.Process().open_files())
        if moved := next((file for file in files if _is_at(lock, file)), None):
            self._path = moved.parent
            log(f"{was} has been moved, so the run goes on in {self._path}.")
            return
        # Not in its old place, which the user may have cleared for another run.
        names = (Path(f"{was}-rescued{f'-{n}' * (n > 1)}") for n in count(1))
        place = next(name for name in names if not name.exists())
        self._path, self._lock = place, _take_lock(place)
        lock.close()
        log(f"{was} has been deleted, so the run goes on in {place}.")
        self.describe(self._description)


def _is_at(file: TextIO, path: Path) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False


def _take_lock(folder: Path) -> TextIO:
    try:
        (folder / BEST).parent.mkdir(parents=True, exist_ok=True)
        lock = (folder / LOCK).open("a")
    except OSError as error:
        raise DrqnError(f"Could not write to {folder} ({describe(error)}).") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise DrqnError(f"Another run is using {folder}.") from None
    return lock
