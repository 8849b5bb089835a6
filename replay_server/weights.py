"""Versioned weights, from the learner to the actors. Transfers run on the given executor."""

import time
from concurrent.futures import Executor, Future

from ..common.timers import count_bytes
from .store import Key, Store

TIMEOUT = 300  # seconds
MOST_BYTES = 500_000_000  # Redis's limit for a value is 512 MiB


class WeightPublisher:
    """Writes the learner's weights to Redis."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self._store, self._executor = store, executor
        self._sending: Future[object] | None = None

    def publish(self, version: int, trained: bytes, frozen: bytes | None = None) -> None:
        if self._sending:
            self._sending.result(TIMEOUT)
        count_bytes("weight delivery", 2 * len(trained))  # there and back
        parts = {"version": version, "trained": trained}
        if frozen:  # sent once, so a Redis that has restarted since then lacks it
            parts |= {"frozen": frozen, "whole": 1}
        key = self._store.key(Key.WEIGHTS)
        self._sending = self._executor.submit(self._store.redis.hset, key, mapping=parts)


class WeightSubscriber:
    """Fetches the newest weights from Redis for an actor."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self._store, self._executor = store, executor
        self._version: bytes | None = None
        self._fetching: Future[tuple[int, list[bytes]]] | None = None

    def poll(self) -> tuple[int, list[bytes]] | None:
        if self._fetching is None:
            key = self._store.key(Key.WEIGHTS)
            latest, whole = self._store.redis.hmget(key, "version", "whole")
            if not whole:
                time.sleep(self._store.patience)
                return None
            # Any other version is new: one resumed from a checkpoint may be lower than the last.
            if latest == self._version:
                return None
            if self._version is None:
                return self._fetch("trained", "frozen")
            self._fetching = self._executor.submit(self._fetch, "trained")
        if not self._fetching.done():
            return None
        fetched, self._fetching = self._fetching, None
        return fetched.result()

    def _fetch(self, *names: str) -> tuple[int, list[bytes]]:
        version, *parts = self._store.redis.hmget(self._store.key(Key.WEIGHTS), "version", *names)
        self._version = version
        return int(version), parts
