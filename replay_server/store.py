"""A run's connection to Redis and its keys there."""

from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import ExponentialBackoff, NoBackoff
from redis.retry import Retry

from ..common.errors import DrqnError, describe


class Key(StrEnum):
    CHUNKS = "chunks"  # hash: chunk id -> payload
    HEADERS = "headers"  # stream: one entry for each stored chunk, whose id it gives
    COUNTERS = (
        "counters"  # hash: steps and episodes played; each actor's incarnation and last round
    )
    PROGRESS = "progress"  # stream, actors -> server: steps played
    ALLOWANCE = "allowance"  # stream, server -> actors: the steps that they may play up to
    PLANS = "plans"  # stream, server -> learner
    FEEDBACK = "feedback"  # stream, learner -> server
    WEIGHTS = "weights"  # hash: version, trained, frozen


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)  # may hold a password
    run_id: str


class Store:
    """Commands are retried after a lost connection, so each write must be safe to repeat."""

    def __init__(self, address: Address, patience: float = 0.0) -> None:
        self.patience = patience  # seconds that a read waits for a message
        self._run_id = address.run_id
        self.redis: Any = _connect(address.url, 30, Retry(ExponentialBackoff(1, 0.05), 4))

    def key(self, key: Key) -> bytes:
        return f"drqn:{{{self._run_id}}}:{key}".encode()

    def post(self, key: Key, message: bytes | int, keep: int, pipeline: Any = None) -> None:
        client = self.redis if pipeline is None else pipeline
        client.xadd(self.key(key), {"m": message}, maxlen=keep, approximate=False)

    def clear(self) -> None:
        """Remove this run's keys, and no others."""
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


def _connect(url: str, timeout: float, retry: Retry) -> Any:
    return redis.Redis.from_url(
        url, protocol=2, socket_timeout=timeout, socket_connect_timeout=3, retry=retry
    )


def check_server(url: str) -> int | None:
    """Refuse a Redis that cannot hold a run. Returns its free bytes, if it has a limit."""
    try:
        parts = urlsplit(url)
        place = parts.netloc.rpartition("@")[2] or parts.path
        client = _connect(url, 3, Retry(NoBackoff(), 0))
    except ValueError:
        raise DrqnError(
            "--redis-url must look like redis://:PASSWORD@HOST:PORT, rediss://… or unix:///PATH."
        ) from None
    try:
        with client:
            memory = client.info("memory")
    except redis.RedisError as error:
        raise DrqnError(f"Could not use Redis at {place} ({describe(error)}).") from None
    if (policy := memory.get("maxmemory_policy", "")).startswith("allkeys"):
        raise DrqnError(
            f"Redis at {place} has maxmemory-policy {policy}, which would silently drop replay; "
            "set it to noeviction."
        )
    limit = memory.get("maxmemory") or memory.get("total_system_memory")
    return limit - memory["used_memory"] if limit else None


def clear_if_reachable(store: Store) -> None:
    """For the end of a run, when a dead Redis must not hide the error that it caused."""
    with suppress(redis.RedisError):
        store.clear()
    store.redis.close()
