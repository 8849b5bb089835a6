"""The learner's end of replay."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct, msgpack

from ..common.config.settings import Settings
from ..common.errors import DrqnError
from ..common.timers import count_bytes, timed
from ..common.types import SampleRequest
from .store import Key, Mailbox, Store

REQUESTS_IN_FLIGHT = 4  # one reported on, one in the update, one being fetched, one waiting
MESSAGES_KEPT = 8 * REQUESTS_IN_FLIGHT  # room for repeats


class PriorityUpdate(Struct, frozen=True, array_like=True):
    """The learner's answer to a sample request: a new priority for each window."""

    serial: int
    priorities: list[float]


def first_serial(generation: int) -> int:
    """The first request's number after a restart, so that requests from before are ignored."""
    return generation << 40


class ReplayReader:
    """Receives sample requests, fetches their chunks and sends priorities back."""

    def __init__(self, store: Store, settings: Settings, generation: int) -> None:
        self._store, self._settings = store, settings
        self._mailbox = Mailbox(store, Key.REQUESTS)
        self._requests: deque[SampleRequest] = deque()
        self._newest = first_serial(generation) - 1

    @timed("sample")
    def next_request(self) -> SampleRequest | None:
        if not self._requests:
            for _, message in self._mailbox.read().get(Key.REQUESTS, []):
                request = msgpack.decode(message, type=SampleRequest)
                if request.serial > self._newest:
                    self._newest = request.serial
                    self._requests.append(self._checked(request))
        return self._requests.popleft() if self._requests else None

    @timed("sample")
    def fetch(self, chunk_ids: Sequence[bytes]) -> list[bytes]:
        payloads: list[bytes] = self._store.redis.hmget(self._store.key(Key.CHUNKS), chunk_ids)
        if not all(payloads):
            raise LookupError("Redis has lost part of this run's replay")
        count_bytes("sample", sum(map(len, payloads)))
        return payloads

    @timed("sample")
    def update_priorities(self, request: SampleRequest, priorities: list[float]) -> None:
        message = msgpack.encode(PriorityUpdate(request.serial, priorities))
        self._store.post(Key.PRIORITIES, message, MESSAGES_KEPT)

    def _checked(self, request: SampleRequest) -> SampleRequest:
        """The request, unless it asks for more memory than a batch takes."""
        settings = self._settings
        rows = settings.frame_stack + settings.burn_in + settings.trace_length
        most_chunks = rows // settings.chunk_length + 2
        fits = len(request.windows) == settings.batch_size
        if settings.packs:
            steps = [window.steps for window in request.windows]
            fits = min(steps, default=0) > 0 and sum(steps[:-1]) < settings.batch_steps
        if not fits or any(
            w.burn_in > settings.burn_in or len(w.chunk_ids) > most_chunks for w in request.windows
        ):
            raise DrqnError("Redis holds a request that this run's replay server did not make.")
        return request
