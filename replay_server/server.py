"""The replay role: index new chunks, evict old ones, and choose the learner's batches."""

import time
from itertools import chain, count
from typing import Any

import numpy as np
from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from ..common.config.settings import Settings
from ..common.errors import DrqnError, describe
from ..common.registry import load_part
from ..common.timers import timed
from ..common.types import ChunkHeader, Progress, ReplayReport, SampleRequest
from .index import EpisodeIndex
from .rate_limiter import RateLimiter
from .reader import MESSAGES_KEPT, REQUESTS_IN_FLIGHT, PriorityUpdate, first_serial
from .sampling import Reprioritize, Sampler
from .store import Key, Mailbox, Store

FUTILE_EVICTIONS = 100  # rounds of eviction in a row that leave no window, before the run is ended


class ReplayServer:
    """Indexes the episodes in Redis and picks each batch's windows. It reads only chunk headers."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        max_bytes: int,
        before: Progress,
        generation: int,
        rng: np.random.Generator,
    ) -> None:
        self._store, self._before, self._chunk_length = store, before, settings.chunk_length
        self._decode_header = msgpack.Decoder(ChunkHeader).decode
        env_steps, self._episodes, empty_at = store.counters("steps", "episodes", "empty_at")
        self._mailbox = Mailbox(store, Key.HEADERS, Key.PROGRESS, Key.PRIORITIES)
        self._mail: dict[Key, list[tuple[bytes, bytes]]] = {}
        self._index = EpisodeIndex(
            settings.chunk_length, settings.replay_steps, max_bytes, settings.frame_stack - 1
        )
        self._sampler: Sampler = load_part(settings.parts.sampler)(settings, rng)
        make_limiter = load_part(settings.parts.rate_limiter)
        self._limit: RateLimiter = make_limiter(settings, env_steps, empty_at)
        self._serials = count(first_serial(generation))
        self._in_flight: dict[int, tuple[SampleRequest, Reprioritize]] = {}
        self._evicted: set[bytes] = set()  # but still in Redis
        self._futile_evictions = 0
        self._learning_began = self._last_step = time.monotonic()
        store.post(Key.ALLOWANCE, self._limit.allowance(can_sample=False), keep=1)

    @timed("sample")
    def wait(self) -> bool:
        self._mail = self._mailbox.read()
        return bool(self._mail)

    @timed("sample")
    def step(self) -> None:
        self._last_step = time.monotonic()
        with timed("insert"):
            for chunk_id, message in self._mail.get(Key.HEADERS, []):
                self._sampler.extended(self._index.add(chunk_id, self._header(message)))
        for _, message in self._mail.get(Key.PROGRESS, []):
            self._limit.env_steps, self._episodes = map(int, message.split())
        for _, message in self._mail.get(Key.PRIORITIES, []):
            self._settle(msgpack.decode(message, type=PriorityUpdate))
        self._evict()
        with self._store.redis.pipeline(transaction=False) as pipeline:
            self._request_batches(pipeline)
            self._delete(pipeline)
            allowance = self._limit.allowance(self._sampler.ready)
            self._store.post(Key.ALLOWANCE, allowance, keep=1, pipeline=pipeline)
            pipeline.execute()

    def report(self) -> ReplayReport:
        limit, before = self._limit, self._before
        began = limit.env_steps if limit.learning_from is None else limit.learning_from
        progress = replace(
            before,
            env_steps=limit.env_steps,
            episodes=self._episodes,
            learning_steps=before.learning_steps + limit.env_steps - began,
            learning_seconds=before.learning_seconds + self._last_step - self._learning_began,
            loss_steps=before.loss_steps + limit.trained,
        )
        finished = limit.played_out and not self._in_flight
        return ReplayReport(progress, self._index.steps, self._index.size, finished)

    def _header(self, message: bytes) -> ChunkHeader:
        try:
            if (header := self._decode_header(message)).fits(self._chunk_length):
                return header
            raise DecodeError("wrong number of rows")
        except DecodeError as error:
            raise DrqnError(f"Replay holds a damaged header ({describe(error)}).") from error

    def _settle(self, update: PriorityUpdate) -> None:
        if update.serial in self._in_flight:
            request, reprioritize = self._in_flight.pop(update.serial)
            reprioritize(update.priorities)
            self._limit.trained += request.loss_steps

    def _evict(self) -> None:
        spent = [chunk for part in self._sampler.spent() for chunk in self._index.drop(*part)]
        before = len(self._evicted) + len(spent)
        for episode, position, chunk_id in chain(spent, self._index.evict()):
            self._sampler.evicted(episode, position)
            self._evicted.add(chunk_id)
        if self._sampler.ready:
            self._futile_evictions = 0
        elif len(self._evicted) > before:
            self._futile_evictions += 1
            if self._futile_evictions > FUTILE_EVICTIONS:
                raise DrqnError(
                    "Replay is too small to hold a whole window; "
                    "raise --replay-steps or --replay-bytes."
                )

    def _request_batches(self, pipeline: Any) -> None:
        if self._limit.learning_from is None:
            self._learning_began = self._last_step
        if not self._sampler.ready:
            return
        self._limit.start_learning_if_filled()
        while (
            self._sampler.ready
            and self._limit.owes_update
            and len(self._in_flight) < REQUESTS_IN_FLIGHT
        ):
            windows, reprioritize = self._sampler.draw()
            request = SampleRequest(
                next(self._serials), self._limit.env_steps, windows, self._episodes
            )
            self._in_flight[request.serial] = request, reprioritize
            self._limit.requested += request.loss_steps
            self._store.post(Key.REQUESTS, msgpack.encode(request), MESSAGES_KEPT, pipeline)

    def _delete(self, pipeline: Any) -> None:
        """Deletes evicted chunks from Redis, once the learner can no longer come for them."""
        if not self._evicted:
            return
        windows = (window for request, _ in self._in_flight.values() for window in request.windows)
        unwanted = self._evicted.difference(*(window.chunk_ids for window in windows))
        if unwanted:
            self._evicted -= unwanted
            pipeline.xdel(self._store.key(Key.HEADERS), *unwanted)
            pipeline.hdel(self._store.key(Key.CHUNKS), *unwanted)
