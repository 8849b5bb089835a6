"""Chunks as bytes: msgpack around zstd. Blank frames take no room."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import zstandard
from msgspec import DecodeError, Struct, msgpack

from .config.settings import Settings
from .errors import DrqnError
from .types import Array, Spaces

ROW = np.dtype(
    [
        ("visible", "?"),
        ("prev_action", "<i4"),
        ("prev_reward", "<f4"),
        # No network sees these two. They are of the action taken at this row.
        ("log_prob", "<f4"),  # under a policy that samples
        ("bonus", "<f4"),  # from reward shaping
    ]
)
STATE = np.dtype("<f2")
STATE_LIMIT = float(np.finfo(STATE).max)


class _Payload(Struct, array_like=True, gc=False):
    rows: bytes
    state: bytes
    frames: bytes
    action_mask: bytes  # a row of bits for each row, if actions are masked


@dataclass(frozen=True, slots=True)
class Decoded:
    """Several chunks, end to end."""

    rows: Array  # [R] of ROW
    frames: Array  # [1 + visible rows, ...]; frames[0] is the blank one
    frame_index: Array  # [R], into frames
    first_row: Array  # [chunks], into rows
    states: Array  # [chunks, S], each from before its chunk's first row
    action_mask: Array  # [R, A / 8] as packed bits, or [R, 0]


class ChunkEncoder:
    def __init__(self) -> None:
        self._compressor = zstandard.ZstdCompressor(level=1)

    def encode(
        self, rows: Array, visible_frames: Array, state: Array, action_mask: Array | None = None
    ) -> bytes:
        frames = self._compressor.compress(visible_frames.tobytes())
        stored = state.clip(-STATE_LIMIT, STATE_LIMIT).astype(STATE)
        bits = b"" if action_mask is None else np.packbits(action_mask, axis=1).tobytes()
        return msgpack.encode(_Payload(rows.tobytes(), stored.tobytes(), frames, bits))


def rows_of(payload: bytes) -> Array:
    return np.frombuffer(msgpack.decode(payload, type=_Payload).rows, ROW)


def with_rows(payload: bytes, rows: Array) -> bytes:
    """The same frames and state under other rows."""
    chunk = msgpack.decode(payload, type=_Payload)
    return msgpack.encode(_Payload(rows.tobytes(), chunk.state, chunk.frames, chunk.action_mask))


def feature_shape(spaces: Spaces, settings: Settings) -> tuple[int, ...]:
    """Of the ResNet's last map, or its mean."""
    sides = (math.ceil(side / (2 << settings.resnet_layers)) for side in spaces.obs_shape[:2])
    channels = settings.resnet_components or 32 << settings.resnet_layers
    return *(() if settings.resnet_pool else sides), channels


def stored_spaces(spaces: Spaces, settings: Settings) -> Spaces:
    """What replay holds of an observation: itself, or the ResNet's features. A map is bytes."""
    if settings.store_features and spaces.is_image:
        return Spaces(feature_shape(spaces, settings), spaces.num_actions)
    return spaces


class ChunkDecoder:
    """Never makes more than `max_rows` frames of a chunk, whatever its bytes claim."""

    def __init__(self, spaces: Spaces, state_size: int, max_rows: int) -> None:
        self._spaces, self._state_size, self.max_rows = spaces, state_size, max_rows
        self._unpack = msgpack.Decoder(_Payload).decode
        self._decompressor = zstandard.ZstdDecompressor()

    def decode(self, payloads: Sequence[bytes]) -> Decoded:
        try:
            return self._join([self._unpack(payload) for payload in payloads])
        except (DecodeError, RecursionError, ValueError, zstandard.ZstdError) as error:
            raise DrqnError(f"Replay holds a damaged chunk ({error}).") from error

    def count_rows(self, payload: bytes) -> int:
        """Raises DecodeError unless its rows and its state are whole."""
        chunk = self._unpack(payload)
        if len(chunk.rows) % ROW.itemsize or len(chunk.state) != self._state_size * STATE.itemsize:
            raise DecodeError("a chunk of another network")
        return len(chunk.rows) // ROW.itemsize

    def _join(self, chunks: list[_Payload]) -> Decoded:
        lengths = np.array([len(chunk.rows) for chunk in chunks]) // ROW.itemsize
        if not 0 < lengths.min() <= lengths.max() <= self.max_rows:
            raise ValueError("too many rows, or none")
        rows = np.frombuffer(b"".join(chunk.rows for chunk in chunks), ROW)
        states = np.frombuffer(b"".join(chunk.state for chunk in chunks), STATE)
        action_mask = np.frombuffer(b"".join(chunk.action_mask for chunk in chunks), np.uint8)
        visible = rows["visible"] != 0
        return Decoded(
            rows=rows,
            frames=self._inflate(b"".join(chunk.frames for chunk in chunks), int(visible.sum())),
            frame_index=visible.cumsum() * visible,
            first_row=lengths.cumsum() - lengths,
            states=states.reshape(len(chunks), self._state_size),
            action_mask=action_mask.reshape(len(rows), len(action_mask) // len(rows)),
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
