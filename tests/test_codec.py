import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drqn.common.codec import ROW, ChunkDecoder, ChunkEncoder, ChunkSpec
from drqn.common.errors import DrqnError
from drqn.common.types import Spaces

IMAGES = Spaces((36, 40, 3), 4)


def spec(spaces=IMAGES, length=8):
    return ChunkSpec(spaces, length, ROW, 6, np.dtype(np.float16))


def random_chunk(rng, spaces, length):
    rows = np.zeros(length, ROW)
    rows["visible"] = rng.random(length) < 0.5
    rows["prev_action"], rows["prev_reward"] = rng.integers(-1, 4, length), rng.normal(size=length)
    frames = rng.integers(1, 256, (length, *spaces.obs_shape)).astype(spaces.obs_dtype)
    frames[~rows["visible"]] = 0
    return rows, frames, rng.normal(size=6).astype(np.float32)


def encode(rows, frames, state):
    return ChunkEncoder(spec()).encode(rows, frames[rows["visible"]], state)


@given(
    seed=st.integers(0, 1000),
    lengths=st.lists(st.integers(1, 80), min_size=1, max_size=5),
    spaces=st.sampled_from([IMAGES, Spaces((5,), 4)]),
)
def test_chunks_come_back_as_they_went(seed, lengths, spaces):
    rng = np.random.default_rng(seed)
    chunks = [random_chunk(rng, spaces, length) for length in lengths]
    decoded = ChunkDecoder(spec(spaces, 80)).decode([encode(*chunk) for chunk in chunks])
    for (rows, frames, state), start, stored in zip(
        chunks, decoded.first_row, decoded.states, strict=True
    ):
        here = slice(start, start + len(rows))
        assert np.array_equal(decoded.rows[here], rows)
        assert np.array_equal(decoded.frames[decoded.frame_index[here]], frames)
        assert np.allclose(stored, state, rtol=1e-3, atol=1e-6)


def test_a_huge_state_stays_finite():
    rows, frames, _ = random_chunk(np.random.default_rng(0), IMAGES, 2)
    payload = encode(rows, frames, np.full(6, 1e9, np.float32))
    assert np.isfinite(ChunkDecoder(spec()).decode([payload]).states).all()


def test_damaged_and_oversized_chunks_are_refused():
    rows, frames, state = random_chunk(np.random.default_rng(0), IMAGES, 8)
    damaged = [
        b"not a chunk",
        encode(rows, frames, state)[:-9],
        ChunkEncoder(spec()).encode(rows, frames[:1], state),
        encode(rows, frames, state[:2]),
        encode(*random_chunk(np.random.default_rng(0), IMAGES, 9)),
    ]
    for payload in damaged:
        with pytest.raises(DrqnError, match="damaged chunk"):
            ChunkDecoder(spec()).decode([payload])
