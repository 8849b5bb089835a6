"""A run's connection to Redis and its keys there."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry


class Key(StrEnum):
    """The names of a run's keys."""

    CHUNKS = "chunks"  # hash: chunk id -> payload
    HEADERS = "headers"  # stream: one entry for each stored chunk, whose id it gives
    COUNTERS = "counters"  # hash: steps, episodes, empty_at, filled, and each actor's last round
    PROGRESS = "progress"  # stream, actors -> server: steps and episodes played
    ALLOWANCE = "allowance"  # stream, server -> actors: the steps that they may play up to
    REQUESTS = "requests"  # stream, server -> learner
    PRIORITIES = "priorities"  # stream, learner -> server
    WEIGHTS = "weights"  # hash: version, trained, frozen, whole


@dataclass(frozen=True, slots=True)
class Address:
    """Where a run's keys are."""

    url: str = field(repr=False)  # may hold a password
    run_id: str


class Store:
    """A connection to a run's keys. Commands are retried, so each write must be safe to repeat."""

    def __init__(
        self, address: Address, patience: float = 0.0, timeout: float = 30, retries: int = 4
    ) -> None:
        self.patience = patience  # seconds that a read waits for a message
        self._run_id = address.run_id
        self.redis: Any = connect(address.url, timeout, retries)

    def key(self, key: Key) -> bytes:
        return f"drqn:{{{self._run_id}}}:{key}".encode()

    def post(self, key: Key, message: bytes | int, keep: int, pipeline: Any = None) -> None:
        client = self.redis if pipeline is None else pipeline
        client.xadd(self.key(key), {"m": message}, maxlen=keep, approximate=False)

    def counters(self, *names: str) -> list[int]:
        values = self.redis.hmget(self.key(Key.COUNTERS), names)
        if None in values:
            raise LookupError("Redis has lost this run")
        return list(map(int, values))

    def clear(self) -> None:
        """Removes this run's keys, and no others."""
        self.redis.unlink(*map(self.key, Key))


class Mailbox:
    """Reads some of a run's streams, each from its beginning and every message once."""

    def __init__(self, store: Store, *keys: Key) -> None:
        self._store = store
        self._keys = {store.key(key): key for key in keys}
        self._cursors = dict.fromkeys(self._keys, b"0")

    def read(self) -> dict[Key, list[tuple[bytes, bytes]]]:
        """The ids and bodies of new messages."""
        block = round(1000 * self._store.patience) or None
        mail = {}
        for name, entries in self._store.redis.xread(self._cursors, block=block):
            self._cursors[name] = entries[-1][0]
            mail[self._keys[name]] = [(entry_id, fields[b"m"]) for entry_id, fields in entries]
        return mail


def connect(url: str, timeout: float, retries: int) -> Any:
    return redis.Redis.from_url(
        url,
        protocol=2,
        socket_timeout=timeout,
        socket_connect_timeout=min(3, timeout),
        retry=Retry(ExponentialBackoff(1, 0.05), retries),
    )
