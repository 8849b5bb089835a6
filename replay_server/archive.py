"""Replay as a file: a line that gives the format, then pages of chunks, oldest first.

A page is its length and CRC-32, as two little-endian 32-bit numbers, and then msgpack.
"""

import struct
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from ..common.codec import ROW, ChunkDecoder, ChunkSpec
from ..common.errors import DrqnError
from ..common.log import log
from ..common.types import ChunkHeader
from .store import Key, Store

FORMAT = b"drqn replay 4\n"
UNCHANGED_FORMATS = FORMAT, b"drqn replay 3\n"  # which differs only in holding zero states too
EARLIER_FORMATS = b"drqn replay 1\n", b"drqn replay 2\n"
EARLIER_ROW = np.dtype([*ROW.descr, ("log_prob", "<f4"), ("bonus", "<f4")])
FRAME = struct.Struct("<II")
PAGE_CHUNKS = 128

Page = list[tuple[ChunkHeader, bytes]]


def export_replay(store: Store) -> Iterator[bytes]:
    """The parts of the file. The run goes on meanwhile, and chunks that it evicts are left out.

    It raises LookupError if Redis has lost the replay, or is still being filled again.
    """
    filling = store.counters("filled")
    yield FORMAT
    client, headers, first = store.redis, store.key(Key.HEADERS), b"-"
    newest = client.xrevrange(headers, count=1)
    while newest and (entries := client.xrange(headers, first, newest[0][0], PAGE_CHUNKS)):
        payloads = client.hmget(store.key(Key.CHUNKS), [chunk_id for chunk_id, _ in entries])
        pairs = zip(entries, payloads, strict=True)
        page = msgpack.encode([(msgpack.decode(e[1][b"m"]), chunk) for e, chunk in pairs if chunk])
        yield FRAME.pack(len(page), zlib.crc32(page)) + page
        milliseconds, serial = entries[-1][0].split(b"-")
        first = b"%s-%d" % (milliseconds, int(serial) + 1)
    if store.counters("filled") != filling:
        raise LookupError("Redis has lost this run")


def import_replay(store: Store, path: Path, max_bytes: int, decoder: ChunkDecoder) -> int:
    """Fills a newly opened store with the newest `max_bytes` of a file, and returns the steps."""
    steps, serials = 0, count(1)
    try:
        for page in _pages(path, max_bytes, decoder.spec):
            _check(page, decoder)
            with store.redis.pipeline(transaction=False) as pipeline:
                for header, chunk in page:
                    chunk_id = f"0-{next(serials)}"
                    pipeline.xadd(store.key(Key.HEADERS), {"m": msgpack.encode(header)}, chunk_id)
                    pipeline.hset(store.key(Key.CHUNKS), chunk_id, chunk)
                    steps += header.steps
                pipeline.execute()
    except (DecodeError, RecursionError, ValueError, struct.error) as error:
        log(f"{path} is damaged ({error}), so only its first {steps:,} steps are used.")
    store.redis.hincrby(store.key(Key.COUNTERS), "empty_at", -steps)
    return steps


def _check(page: Page, decoder: ChunkDecoder) -> None:
    for header, chunk in page:
        fits = header.fits(decoder.spec.length) and header.size == len(chunk)
        if not (fits and decoder.count_rows(chunk) == header.rows):
            raise DecodeError("wrong size of chunk")


def _pages(path: Path, max_bytes: int, spec: ChunkSpec) -> Iterator[Page]:
    size = path.stat().st_size
    with path.open("rb") as file:
        if (line := file.readline(64)) not in (*UNCHANGED_FORMATS, *EARLIER_FORMATS):
            if line.startswith(b"drqn replay "):
                raise DrqnError(f"{path} has a format that needs a newer drqn.")
            raise DecodeError("not a replay file")
        while frame := file.read(FRAME.size):
            length, checksum = FRAME.unpack(frame)
            left = size - file.tell()
            content = file.read(min(length, left))
            if zlib.crc32(content) != checksum:
                raise DecodeError("wrong checksum")
            if left <= max_bytes:
                page = msgpack.decode(content, type=Page)
                earlier = line in EARLIER_FORMATS
                yield [_migrated(*pair, spec) for pair in page] if earlier else page


def _migrated(header: ChunkHeader, chunk: bytes, spec: ChunkSpec) -> tuple[ChunkHeader, bytes]:
    """A chunk of format 1 or 2, which had every extra field and a state, and at first no masks."""
    rows, state, frames, *masks = msgpack.decode(chunk, type=list[bytes])
    kept = np.frombuffer(rows, EARLIER_ROW)[list(spec.row.names or ())].astype(spec.row)
    chunk = msgpack.encode([kept.tobytes(), state * bool(spec.state_size), frames, b"".join(masks)])
    return replace(header, size=len(chunk)), chunk
