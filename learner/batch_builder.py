"""The building of a batch from chunks."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.codec import ROW, ChunkDecoder, ChunkSpec, Decoded
from ..common.config.settings import Settings
from ..common.networks.cores.base import Packing
from ..common.timers import timed
from ..common.types import NO_ACTION, Array, Ending, SampleRequest
from .batch import Batch, Rows


class Layout(NamedTuple):
    """Which row of which window each cell of a batch holds. Both broadcast to its `frame_index`."""

    window: Array
    t: Array  # from the window's first row; below 0 where only a stack of frames reads it


def _power_of_two(least: int) -> int:
    return 1 << int(least - 1).bit_length()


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
        steps = settings.update_steps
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
        state, starts = (self._per_window(values) for values in (state, first_step == 0))
        limits_end = settings.time_limits == "terminate"
        terminated = ending != Ending.RUNNING if limits_end else ending == Ending.TERMINATED
        goes_on = (continues > 0) | (ending == Ending.RUNNING)
        carries = settings.window_start == "carried" and bool(goes_on.any())
        weights = [1.0] if settings.packs else [window.weight for window in request.windows]
        reach, windows = settings.frame_stack - 1, np.arange(len(steps))
        warm_up = Layout(windows, np.arange(-reach, burn_in.max())[:, None])
        layout = self._packed(steps) if settings.packs else self._side_by_side(steps)
        w, t = np.broadcast_arrays(*layout)
        w, t = w[reach:], t[reach:]
        bits = decoded.mask[(start + burn_in)[w] + t.clip(0, steps[w])]
        packing = self._packing(w[:, 0], t[:, 0], self._per_window(first_step > 0))
        w, t = w[:-1], t[:-1]
        valid = (t >= 0) & (t < steps[w])
        acted = np.where(valid, (start + burn_in)[w] + t, 0)
        return Batch(
            burn_in=self._rows(decoded, warm_up, start, context, burn_in),
            trace=self._rows(decoded, layout, start + burn_in, context + burn_in, steps + 1),
            packing=packing,
            state=self._tensor(state),
            starts=self._tensor(starts),
            burns_in=self._tensor(self._per_window(burn_in > 0)),
            continues=self._tensor(continues[: len(continues) * carries] > 0),
            valid=self._tensor(valid),
            terminated=self._tensor((t == steps[w] - 1) & terminated[w]),
            weight=self._tensor(np.array(weights, np.float32)),
            action_mask=self._tensor(np.unpackbits(bits, -1, self._mask_size).view(bool)),
            t=self._tensor(t + (burn_in + first_step)[w]),
            extras={name: self._tensor(decoded.rows[name][acted]) for name in self._extras},
        )

    def _side_by_side(self, steps: Array) -> Layout:
        """Where all windows are short, so is the batch: the next power of two that holds them."""
        length = min(self._settings.trace_length, _power_of_two(steps.max()))
        t = np.arange(1 - self._settings.frame_stack, length + 1)
        return Layout(np.arange(len(steps)), t[:, None])

    def _packed(self, steps: Array) -> Layout:
        """Each window follows the rows that its first stack reaches back to, and the one before."""
        reach = self._settings.frame_stack - 1
        sizes = reach + steps + 1
        window = np.repeat(np.arange(len(steps)), sizes)
        t = np.arange(len(window)) - (sizes.cumsum() - steps - 1)[window]
        padding = 0, -len(t) % self._frame_multiple * self._for_gpu
        return Layout(
            np.pad(window, padding)[:, None], np.pad(t, padding, constant_values=-1)[:, None]
        )

    def _packing(self, window: Array, t: Array, resumes: Array) -> Packing:
        if not self._settings.packs:
            return Packing(*(self._tensor(np.zeros(0, np.int64)) for _ in Packing._fields))
        length, windows = t.max() + 1, len(resumes)
        rows = np.zeros((_power_of_two(length) if self._for_gpu else length, windows), np.int64)
        real = np.flatnonzero(t >= 0)
        rows[t[real], window[real]] = real
        resumes = resumes[: windows * resumes.any()]
        return Packing(*map(self._tensor, (window.copy(), t.clip(0), rows, resumes)))

    def _per_window(self, values: Array) -> Array:
        """The values, with zeros that leave a GPU few numbers of packed windows."""
        if not (self._settings.packs and self._for_gpu):
            return values
        surplus = np.zeros((_power_of_two(len(values)) - len(values), *values.shape[1:]))
        return np.concatenate([values, surplus.astype(values.dtype)])

    def _rows(
        self, decoded: Decoded, layout: Layout, start: Array, context: Array, count: Array
    ) -> Rows:
        """The rows from `start`. A stack reaches `context` rows further back, and then is blank."""
        (w, t), reach = layout, self._settings.frame_stack - 1
        real = (-context[w] <= t) & (t < count[w]) & (count[w] > 0)
        at = np.where(real, start[w] + t, 0)
        source = np.where(real, decoded.frame_index[at], 0)
        places = np.flatnonzero(source)
        size = 1 + len(places)  # the blank frame comes first
        wanted = np.zeros(size + (-size % self._frame_multiple if len(t) > reach else 0), np.intp)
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
