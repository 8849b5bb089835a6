"""From a plan's chunks to the tensors of one update."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.codec import ChunkDecoder, Decoded
from ..common.config.settings import Settings
from ..common.types import NO_ACTION, Array, Ending, SampleRequest, Spaces


class Rows(NamedTuple):
    """Row t holds all that the agent knew before it acted at t."""

    frames: Tensor  # [N, ...]: the blank frame, then the visible ones
    frame_index: Tensor  # [--frame-stack − 1 + T, B], into frames
    prev_action: Tensor  # [T, B]
    prev_reward: Tensor  # [T, B]


class Batch(NamedTuple):
    burn_in: Rows  # no rows if no window has any
    trace: Rows  # T + 1 rows, the final observation included
    state: Tensor  # [B, S], before the first row
    burns_in: Tensor  # [B]
    continues: Tensor  # [B]: takes the state that the last update left; [0] if none is carried
    valid: Tensor  # [T, B]; False past the episode's end
    terminated: Tensor  # [T, B]; False at a time limit, so that we still bootstrap
    weight: Tensor  # [B]
    log_prob: Tensor  # [T, B]: of each action, under the policy that sampled it
    bonus: Tensor  # [T, B]: from reward shaping
    action_mask: Tensor  # [T + 1, B, A], or [T + 1, B, 0] if actions are not masked
    t: Tensor  # [T, B]: steps of the episode before each

    def tensors(self) -> list[Tensor]:
        return [*self.burn_in, *self.trace, *self[2:]]

    @staticmethod
    def of(tensors: list[Tensor]) -> "Batch":
        return Batch(Rows(*tensors[:4]), Rows(*tensors[4:8]), *tensors[8:])


def chunk_ids(request: SampleRequest) -> list[bytes]:
    return [chunk_id for window in request.windows for chunk_id in window.chunk_ids]


class BatchBuilder:
    def __init__(self, settings: Settings, spaces: Spaces, state_size: int, for_gpu: bool) -> None:
        self._settings, self._for_gpu = settings, for_gpu
        self._mask_size = spaces.num_actions * settings.action_masks
        self._decoder = ChunkDecoder(spaces, state_size, settings.chunk_length)
        self._dtype = torch.uint8 if spaces.is_image else torch.float32
        # Each new shape costs a CUDA graph or a set of CPU kernels, so frames are padded to few.
        steps = settings.batch_size * settings.trace_length
        self._frame_multiple = max(64, steps // 8) if for_gpu else max(8, steps // 64)

    def build(self, request: SampleRequest, payloads: list[bytes]) -> Batch:
        """`payloads` are those of `chunk_ids(plan)`."""
        settings, decoded = self._settings, self._decoder.decode(payloads)
        chunks, offset, burn_in, steps, ending, continues, context = np.array(
            [
                (len(w.chunk_ids), w.offset, w.burn_in, w.steps, w.ending, w.continues, w.context)
                for w in request.windows
            ]
        ).T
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
        bits = decoded.action_mask[
            start + burn_in + np.minimum(np.arange(length + 1)[:, None], steps)
        ]
        return Batch(
            burn_in=self._rows(decoded, start, context, burn_in, burn_in.max()),
            trace=self._rows(decoded, start + burn_in, context + burn_in, steps + 1, length + 1),
            state=self._tensor(np.zeros_like(state) if settings.window_start == "zero" else state),
            burns_in=self._tensor(burn_in > 0),
            continues=self._tensor(continues[: len(continues) * carries] > 0),
            valid=self._tensor(valid),
            terminated=self._tensor((t == steps - 1) & terminated),
            weight=self._tensor(np.array([w.weight for w in request.windows], np.float32)),
            log_prob=self._tensor(decoded.rows["log_prob"][acted]),
            bonus=self._tensor(decoded.rows["bonus"][acted]),
            action_mask=self._tensor(
                np.unpackbits(bits, axis=-1, count=self._mask_size).view(bool)
            ),
            t=self._tensor(t + burn_in + [window.start for window in request.windows]),
        )

    def _rows(
        self, decoded: Decoded, start: Array, context: Array, count: Array, length: int
    ) -> Rows:
        """A stack reaches back into the `context` rows before `start`, and is blank beyond."""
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
