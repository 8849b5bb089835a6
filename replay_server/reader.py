"""The learner's end of replay."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct, msgpack

from ..common.errors import DrqnError
from ..common.records import Plan
from .store import Key, Mailbox, Store

PLANS_IN_FLIGHT = 4  # one reported on, one in the update, one being fetched, one waiting
MESSAGES_KEPT = 8 * PLANS_IN_FLIGHT  # room for repeats


class Feedback(Struct, frozen=True, array_like=True):
    serial: int
    priorities: list[float]


class ReplayReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._mailbox = Mailbox(store, Key.PLANS)
        self._plans: deque[Plan] = deque()
        self._newest = -1

    def next_plan(self) -> Plan | None:
        if not self._plans:
            for _, message in self._mailbox.read().get(Key.PLANS, []):
                plan = msgpack.decode(message, type=Plan)
                if plan.serial > self._newest:
                    self._newest = plan.serial
                    self._plans.append(plan)
        return self._plans.popleft() if self._plans else None

    def fetch(self, chunk_ids: Sequence[bytes]) -> list[bytes]:
        payloads: list[bytes] = self._store.redis.hmget(self._store.key(Key.CHUNKS), chunk_ids)
        if not all(payloads):
            raise DrqnError("Redis has lost part of this run's replay.")
        return payloads

    def finish(self, plan: Plan, priorities: list[float]) -> None:
        message = msgpack.encode(Feedback(plan.serial, priorities))
        self._store.post(Key.FEEDBACK, message, MESSAGES_KEPT)
