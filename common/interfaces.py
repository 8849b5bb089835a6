"""The narrow interfaces through which roles reach each other and are run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from .types import ActorReport, Chunk, LearnerReport, ReplayReport, SampleRequest

Report = ActorReport | ReplayReport | LearnerReport


@dataclass(frozen=True, slots=True)
class WorkReport:
    """A stretch of one role's time."""

    report: Report
    busy_seconds: float
    seconds: float


class Role(Protocol):
    def wait(self) -> bool:
        """Wait briefly for work, and say whether there is some."""

    def step(self) -> None:
        """Do the work that `wait` found."""

    def report(self) -> Report: ...


class ChunkSink(Protocol):
    """Replay, as an actor sees it."""

    @property
    def env_steps(self) -> int:
        """Steps of the whole run, as last heard."""

    @property
    def episodes(self) -> int:
        """Finished episodes of the whole run, as last heard."""

    def has_room(self) -> bool:
        """Wait briefly until the replay ratio allows another round."""

    def write(self, chunks: Sequence[Chunk], steps_played: int) -> None: ...


class ReplaySource(Protocol):
    """Replay, as the learner sees it."""

    def next_request(self) -> SampleRequest | None: ...

    def fetch(self, chunk_ids: Sequence[bytes]) -> list[bytes]: ...

    def update_priorities(self, request: SampleRequest, priorities: list[float]) -> None: ...


class WeightSink(Protocol):
    def publish(self, version: int, trained: bytes, frozen: bytes | None = None) -> None: ...


class WeightSource(Protocol):
    def poll(self) -> tuple[int, list[bytes]] | None:
        """The version and parts of weights that have newly arrived. Only the first call waits."""
