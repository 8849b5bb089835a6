"""The learner's end of replay."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct, msgpack

from ..common.errors import DrqnError
from ..common.records import Plan
from ..common.settings import Settings
from .store import Key, Mailbox, Store

PLANS_IN_FLIGHT = 4  # one reported on, one in the update, one being fetched, one waiting
MESSAGES_KEPT = 8 * PLANS_IN_FLIGHT  # room for repeats


class Feedback(Struct, frozen=True, array_like=True):
    serial: int
    priorities: list[float]


def first_serial(term: int) -> int:
    """A learner and a server start together, and ignore the plans of the pairs before them."""
    return term << 40


class ReplayReader:
    def __init__(self, store: Store, settings: Settings, term: int) -> None:
        self._store, self._settings = store, settings
        self._mailbox = Mailbox(store, Key.PLANS)
        self._plans: deque[Plan] = deque()
        self._newest = first_serial(term) - 1

    def next_plan(self) -> Plan | None:
        if not self._plans:
            for _, message in self._mailbox.read().get(Key.PLANS, []):
                plan = msgpack.decode(message, type=Plan)
                if plan.serial > self._newest:
                    self._newest = plan.serial
                    self._plans.append(self._checked(plan))
        return self._plans.popleft() if self._plans else None

    def fetch(self, chunk_ids: Sequence[bytes]) -> list[bytes]:
        payloads: list[bytes] = self._store.redis.hmget(self._store.key(Key.CHUNKS), chunk_ids)
        if not all(payloads):
            raise LookupError("Redis has lost part of this run's replay")
        return payloads

    def finish(self, plan: Plan, priorities: list[float]) -> None:
        message = msgpack.encode(Feedback(plan.serial, priorities))
        self._store.post(Key.FEEDBACK, message, MESSAGES_KEPT)

    def _checked(self, plan: Plan) -> Plan:
        """A plan comes through Redis, and must not ask for more memory than a batch takes."""
        settings = self._settings
        rows = settings.frame_stack + settings.burn_in + settings.trace_length
        most_chunks = rows // settings.chunk_length + 2
        if len(plan.windows) != settings.batch_size or any(
            w.burn_in > settings.burn_in or len(w.chunk_ids) > most_chunks for w in plan.windows
        ):
            raise DrqnError("Redis holds a plan that this run's replay server did not make.")
        return plan
