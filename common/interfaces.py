"""The narrow interfaces through which roles reach each other and are run."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from .types import ActorReport, Chunk, LearnerReport, ReplayReport, SampleRequest

Report = ActorReport | ReplayReport | LearnerReport


class WorkReport(NamedTuple):
    """A role's report on a stretch of time, with how much of it was spent working."""

    report: Report
    busy_seconds: float
    seconds: float


class Role(Protocol):
    """An actor, the replay server or the learner, as a runner drives it."""

    def wait(self) -> bool:
        """Waits briefly for work, and says whether there is some."""

    def step(self) -> None:
        """Does the work that `wait` found."""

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
        """Waits briefly for the replay ratio to allow another round, and says whether it does."""

    def write(self, chunks: Sequence[Chunk], steps_played: int) -> None: ...


class ReplaySource(Protocol):
    """Replay, as the learner sees it."""

    def next_request(self) -> SampleRequest | None: ...

    def fetch(self, chunk_ids: Sequence[bytes]) -> list[bytes]: ...

    def update_priorities(self, request: SampleRequest, priorities: list[float]) -> None: ...


class WeightSink(Protocol):
    """The way to the actors, as the learner sees it."""

    def publish(self, version: int, trained: bytes, frozen: bytes | None = None) -> None: ...


class WeightSource(Protocol):
    """The learner's weights, as an actor sees them."""

    def poll(self) -> tuple[int, list[bytes]] | None:
        """The version and parts of weights that have newly arrived. Only the first call waits."""
