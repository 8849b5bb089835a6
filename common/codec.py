"""Chunks as bytes: msgpack around zstd. Blank frames and a zero state take no room."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard
from msgspec import DecodeError, Struct, msgpack

from .errors import DrqnError
from .timers import timed
from .types import Array, Spaces

ROW = np.dtype([("visible", "?"), ("prev_action", "<i4"), ("prev_reward", "<f4")])


class ChunkSpec(NamedTuple):
    """The shapes and types of a run's chunks."""

    spaces: Spaces  # of the frames as they are stored
    length: int  # rows, of which only an episode's last chunk has fewer
    row: np.dtype[Any]  # ROW's fields, and then any extra ones
    state_size: int
    state: np.dtype[Any]


class _Payload(Struct, array_like=True, gc=False):
    """A chunk's fields as msgpack holds them."""

    rows: bytes
    state: bytes
    frames: bytes
    mask: bytes  # a row of bits for each row, if actions are masked


class Decoded(NamedTuple):
    """The contents of several chunks, end to end."""

    rows: Array  # [R] of the spec's `row`
    frames: Array  # [1 + visible rows, ...]; frames[0] is the blank one
    frame_index: Array  # [R], into frames
    first_row: Array  # [chunks], into rows
    states: Array  # [chunks, S], each from before its chunk's first row
    mask: Array  # [R, A / 8] as packed bits, or [R, 0]


class ChunkEncoder:
    """Turns a chunk's rows, frames and first state into bytes."""

    def __init__(self, spec: ChunkSpec) -> None:
        self._spec, self._largest = spec, np.finfo(spec.state).max
        self._compressor = zstandard.ZstdCompressor(level=1)

    @timed("compression")
    def encode(
        self, rows: Array, visible_frames: Array, state: Array, mask: Array | None = None
    ) -> bytes:
        frames = self._compressor.compress(visible_frames.tobytes())
        kept = state if state.any() else state[:0]
        stored = kept.clip(-self._largest, self._largest).astype(self._spec.state)
        bits = b"" if mask is None else np.packbits(mask, axis=1).tobytes()
        return msgpack.encode(_Payload(rows.tobytes(), stored.tobytes(), frames, bits))


def rows_of(payload: bytes, spec: ChunkSpec) -> Array:
    return np.frombuffer(msgpack.decode(payload, type=_Payload).rows, spec.row)


def with_rows(payload: bytes, rows: Array) -> bytes:
    """A chunk with the same frames and state, and other rows."""
    chunk = msgpack.decode(payload, type=_Payload)
    return msgpack.encode(_Payload(rows.tobytes(), chunk.state, chunk.frames, chunk.mask))


class ChunkDecoder:
    """Turns chunks back into arrays, never larger than the spec allows whatever they claim."""

    def __init__(self, spec: ChunkSpec) -> None:
        self.spec, self._spaces = spec, spec.spaces
        self._zero_state = bytes(spec.state_size * spec.state.itemsize)
        self._unpack = msgpack.Decoder(_Payload).decode
        self._decompressor = zstandard.ZstdDecompressor()

    @timed("decompression")
    def decode(self, payloads: Sequence[bytes]) -> Decoded:
        try:
            return self._join([self._unpack(payload) for payload in payloads])
        except (DecodeError, RecursionError, ValueError, zstandard.ZstdError) as error:
            raise DrqnError(f"Replay holds a damaged chunk ({error}).") from error

    def count_rows(self, payload: bytes) -> int:
        """The rows in a chunk. It raises DecodeError unless they and the state are whole."""
        chunk, spec = self._unpack(payload), self.spec
        rows, rest = divmod(len(chunk.rows), spec.row.itemsize)
        if rest or len(chunk.state) not in (0, len(self._zero_state)):
            raise DecodeError("a chunk of another network")
        return rows

    def _join(self, chunks: list[_Payload]) -> Decoded:
        lengths = np.array([len(chunk.rows) for chunk in chunks]) // self.spec.row.itemsize
        if not 0 < lengths.min() <= lengths.max() <= self.spec.length:
            raise ValueError("too many rows, or none")
        rows = np.frombuffer(b"".join(chunk.rows for chunk in chunks), self.spec.row)
        states = np.frombuffer(
            b"".join(c.state or self._zero_state for c in chunks), self.spec.state
        )
        mask = np.frombuffer(b"".join(chunk.mask for chunk in chunks), np.uint8)
        visible = rows["visible"] != 0
        return Decoded(
            rows=rows,
            frames=self._inflate(b"".join(chunk.frames for chunk in chunks), int(visible.sum())),
            frame_index=visible.cumsum() * visible,
            first_row=lengths.cumsum() - lengths,
            states=states.reshape(len(chunks), self.spec.state_size),
            mask=mask.reshape(len(rows), len(mask) // len(rows)),
        )

    def _inflate(self, compressed: bytes, count: int) -> Array:
        frames = np.empty((1 + count, *self._spaces.obs_shape), self._spaces.obs_dtype)
        frames[0] = 0
        room = frames[1:].reshape(-1).view(np.uint8).data
        reader = self._decompressor.stream_reader(compressed, read_across_frames=True)
        while room:
            filled = reader.readinto(room)
            if not filled:
                raise ValueError("too few frames")
            room = room[filled:]
        return frames
