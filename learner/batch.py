"""The batch of one update, and how it is built from chunks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.codec import ROW, ChunkDecoder, ChunkSpec, Decoded
from ..common.config.settings import Settings
from ..common.timers import timed
from ..common.types import NO_ACTION, Array, Ending, SampleRequest


class Rows(NamedTuple):
    """Consecutive rows of B windows. Row t holds all that the agent knew before it acted at t."""

    frames: Tensor  # [N, ...]: the blank frame, then the visible ones
    frame_index: Tensor  # [--frame-stack − 1 + T, B], into frames
    prev_action: Tensor  # [T, B]
    prev_reward: Tensor  # [T, B]


class Batch(NamedTuple):
    """B windows of up to T steps, time-major."""

    burn_in: Rows  # no rows if no window has any
    trace: Rows  # T + 1 rows, the final observation included
    state: Tensor  # [B, S], before the first row; [B, 0] if replay holds none
    starts: Tensor  # [B]: begins at its episode's first row
    burns_in: Tensor  # [B]
    continues: Tensor  # [B]: takes the state that the last update left; [0] if none is carried
    valid: Tensor  # [T, B]; False past the episode's end
    terminated: Tensor  # [T, B]; False at a time limit, so that we still bootstrap
    weight: Tensor  # [B]
    action_mask: Tensor  # [T + 1, B, A], or [T + 1, B, 0] if actions are not masked
    t: Tensor  # [T, B]: steps of the episode before each
    extras: dict[str, Tensor]  # [T, B] for each extra field of the actions

    @property
    def actions(self) -> Tensor:
        """The actions taken [T, B], with 0 in the padding."""
        return torch.where(self.valid, self.trace.prev_action[1:], 0)

    def tensors(self) -> list[Tensor]:
        return [*self.burn_in, *self.trace, *self[2:-1], *self.extras.values()]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        rows = (Rows(*map(change, rows)) for rows in (self.burn_in, self.trace))
        extras = {name: change(values) for name, values in self.extras.items()}
        return Batch._make([*rows, *map(change, self[2:-1]), extras])


def chunk_ids(request: SampleRequest) -> list[bytes]:
    return [chunk_id for window in request.windows for chunk_id in window.chunk_ids]


class BatchBuilder:
    """Decodes a sample request's chunks, and cuts its windows out of them."""

    def __init__(self, settings: Settings, spec: ChunkSpec, for_gpu: bool) -> None:
        self._settings, self._for_gpu = settings, for_gpu
        self._mask_size = spec.spaces.num_actions * settings.action_masks
        self._decoder = ChunkDecoder(spec)
        self._extras = (spec.row.names or ())[len(ROW.descr) :]
        self._dtype = torch.uint8 if spec.spaces.is_image else torch.float32
        # Each new shape costs a CUDA graph or a set of CPU kernels, so frames are padded to few.
        steps = settings.batch_size * settings.trace_length
        self._frame_multiple = max(64, steps // 8) if for_gpu else max(8, steps // 64)

    @timed("sample")
    def build(self, request: SampleRequest, payloads: list[bytes]) -> Batch:
        """The batch of a request, from the payloads of its `chunk_ids`."""
        settings, decoded = self._settings, self._decoder.decode(payloads)
        chunks, offset, burn_in, steps, ending, continues, context = np.array(
            [
                (len(w.chunk_ids), w.offset, w.burn_in, w.steps, w.ending, w.continues, w.context)
                for w in request.windows
            ]
        ).T
        first_step = np.array([window.start for window in request.windows])
        first_chunk = chunks.cumsum() - chunks
        start = decoded.first_row[first_chunk] + offset
        state = decoded.states[first_chunk + offset // settings.chunk_length].astype(np.float32)
        # Where all windows are short, so is the batch: the next power of two that holds them.
        length = min(settings.trace_length, 1 << int(steps.max() - 1).bit_length())
        t = np.arange(length)[:, None]
        limits_end = settings.time_limits == "terminate"
        terminated = ending != Ending.RUNNING if limits_end else ending == Ending.TERMINATED
        goes_on = (continues > 0) | (ending == Ending.RUNNING)
        carries = settings.window_start == "carried" and bool(goes_on.any())
        valid = t < steps
        acted = np.where(valid, start + burn_in + t, 0)
        bits = decoded.mask[start + burn_in + np.minimum(np.arange(length + 1)[:, None], steps)]
        return Batch(
            burn_in=self._rows(decoded, start, context, burn_in, burn_in.max()),
            trace=self._rows(decoded, start + burn_in, context + burn_in, steps + 1, length + 1),
            state=self._tensor(state),
            starts=self._tensor(first_step == 0),
            burns_in=self._tensor(burn_in > 0),
            continues=self._tensor(continues[: len(continues) * carries] > 0),
            valid=self._tensor(valid),
            terminated=self._tensor((t == steps - 1) & terminated),
            weight=self._tensor(np.array([w.weight for w in request.windows], np.float32)),
            action_mask=self._tensor(np.unpackbits(bits, -1, self._mask_size).view(bool)),
            t=self._tensor(t + burn_in + first_step),
            extras={name: self._tensor(decoded.rows[name][acted]) for name in self._extras},
        )

    def _rows(
        self, decoded: Decoded, start: Array, context: Array, count: Array, length: int
    ) -> Rows:
        """The rows from `start`. A stack reaches `context` rows further back, and then is blank."""
        reach = self._settings.frame_stack - 1
        t = np.arange(-reach, length)[:, None]
        real = (-context <= t) & (t < count) & (count > 0)
        at = np.where(real, start + t, 0)
        source = np.where(real, decoded.frame_index[at], 0)
        places = np.flatnonzero(source)
        size = 1 + len(places)  # the blank frame comes first
        wanted = np.zeros(size + (-size % self._frame_multiple if length else 0), np.intp)
        wanted[1:size] = source.take(places)
        index = np.zeros(source.shape, np.int64)
        index.put(places, np.arange(1, size))
        frames = torch.empty(
            (len(wanted), *decoded.frames.shape[1:]), dtype=self._dtype, pin_memory=self._for_gpu
        )
        decoded.frames.take(wanted, axis=0, out=frames.numpy(), mode="clip")  # "raise" would buffer
        real, at = real[reach:], at[reach:]
        prev_action = np.where(real, decoded.rows["prev_action"][at], NO_ACTION)
        return Rows(
            frames=frames,
            frame_index=self._tensor(index),
            prev_action=self._tensor(prev_action.astype(np.int64)),
            prev_reward=self._tensor(np.where(real, decoded.rows["prev_reward"][at], 0)),
        )

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory() if self._for_gpu else tensor
