"""The saving of checkpoints and of replay."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from ..common.errors import DrqnError, wrap_errors
from ..common.log import log
from ..learner.average import policy_weights
from ..learner.checkpoint import Checkpoint, encode_checkpoint
from ..replay_server.archive import export_replay
from ..replay_server.store import Store
from ..runs.folder import RunFolder, write_atomically


class Saver:
    """Writes checkpoints, and after each the replay, on a thread so that weights never wait."""

    def __init__(self, folder: RunFolder, replay: Store | None, keeps_best: bool) -> None:
        """Sets out to beat the score of the folder's best policy, if it `keeps_best`."""
        self._folder, self._replay = folder, replay
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._abandoned = False
        self._best: float | None = None
        if keeps_best:
            with suppress(DrqnError):  # there is none, or it is damaged
                self._best = folder.best_checkpoint().header.score

    def is_best(self, score: float | None) -> bool:
        """Whether a score is the best so far. Until there is one to beat, any is."""
        return self._best is None or (score is not None and score >= self._best)

    def save_if_best(self, checkpoint: Checkpoint) -> None:
        if self.is_best(checkpoint.header.score):
            weights = policy_weights(checkpoint.tensors).items()
            policy = Checkpoint(checkpoint.header, {f"online/{n}": value for n, value in weights})
            write_atomically(self._folder.best, [encode_checkpoint(policy)])
            self._best = checkpoint.header.score

    def save(self, checkpoint: Checkpoint) -> None:
        steps = checkpoint.header.progress.env_steps
        self._folder.save_checkpoint(steps, encode_checkpoint(checkpoint))
        self.save_if_best(checkpoint)
        queued = self._writing and not (self._writing.running() or self._writing.done())
        if self._replay and not queued:  # one that has begun would lack the latest steps
            self._writing = self._thread.submit(self._save_replay, self._replay)

    def finish(self, overdue: Callable[[], bool]) -> None:
        """Waits for any replay that is being written."""
        while self._writing and not (self._writing.done() or overdue()):
            wait([self._writing], timeout=0.1)

    def close(self) -> None:
        self._abandoned = True
        if self._writing:
            with suppress(TimeoutError):
                self._writing.result(timeout=1)
        self._thread.shutdown(wait=False)

    def _save_replay(self, store: Store) -> None:
        try:
            with wrap_errors("Saving replay"):
                write_atomically(self._folder.replay, self._parts(store))
        except DrqnError as error:
            log(f"{error} Any replay saved earlier is kept.")

    def _parts(self, store: Store) -> Iterator[bytes]:
        for part in export_replay(store):
            if self._abandoned:
                raise DrqnError("There was no time to save replay.")
            yield part
