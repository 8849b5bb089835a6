"""The driver's end of Redis: it opens a run there, and notices when Redis has lost it."""

import time
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from timeit import repeat

import redis

from ..common.types import Progress
from .store import Address, Key, Store

TIMEOUT = 2  # seconds; short, because the driver must stay free to save
ECHO_BYTES = 1_000_000


class Health(Enum):
    """The state of a run's keys in Redis."""

    INTACT = auto()
    EMPTIED = auto()
    UNREACHABLE = auto()


class RedisMonitor:
    """Opens a run in Redis, checks on it, and removes it at the end."""

    def __init__(self, address: Address) -> None:
        self._store = Store(address, timeout=TIMEOUT, retries=1)
        self._counters = self._store.key(Key.COUNTERS)
        self._server: object = None

    def open(self, progress: Progress) -> None:
        """Begins with an empty replay, and the run's counters where they stand."""
        self._store.clear()
        steps, client = progress.env_steps, self._store.redis
        counters = {"steps": steps, "episodes": progress.episodes, "empty_at": steps}
        self._server = client.info("server").get("run_id")
        client.hset(self._counters, mapping=counters)

    def mark_filled(self) -> None:
        """Records that any saved replay is loaded. Only then may replay be saved again."""
        self._store.redis.hset(self._counters, "filled", time.time_ns())

    def health(self) -> Health:
        """The run's health. A restarted Redis counts as emptied, as what it reloads may be old."""
        try:
            with self._store.redis.pipeline(transaction=False) as pipeline:
                server, opened = pipeline.info("server").hexists(self._counters, "filled").execute()
        except redis.RedisError:
            return Health.UNREACHABLE
        return Health.INTACT if opened and server.get("run_id") == self._server else Health.EMPTIED

    def traffic(self) -> tuple[int, int]:
        """The bytes that Redis has received and sent, for all its clients."""
        stats = self._store.redis.info("stats")
        return stats["total_net_input_bytes"], stats["total_net_output_bytes"]

    def seconds_per_byte(self) -> float:
        """The least that carrying a byte to or from Redis takes, in large messages."""
        echo = partial(self._store.redis.echo, bytes(ECHO_BYTES))
        return min(repeat(echo, number=1, repeat=10)) / (2 * ECHO_BYTES)

    def close(self) -> None:
        with suppress(redis.RedisError):  # a dead Redis must not hide the error that it caused
            self._store.clear()
        self._store.redis.close()
