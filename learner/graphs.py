"""Runs the update on a GPU from CUDA graphs, without waiting for it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .batch import Batch

Result = Callable[[], list[float]]  # waits for an update, then gives its output


@dataclass(slots=True)
class _Recording:
    inputs: Batch
    graph: torch.cuda.CUDAGraph | None = None
    output: Tensor | None = None


class GraphedUpdate:
    """A shape of batch runs eagerly when first met, which warms it up, and is captured next time.

    Each batch therefore makes exactly one update. The graphs share their memory, which is safe
    because an output is copied out before the next graph runs.
    """

    def __init__(self, update: Callable[[Batch], Tensor], device: torch.device) -> None:
        self._update, self._device = update, device
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._side_stream = torch.cuda.Stream(device)

    def __call__(self, batch: Batch) -> Result:
        shapes = tuple(tensor.shape for tensor in batch.tensors())
        if recording := self._recordings.get(shapes):
            output = self._replay(recording, batch)
        else:
            inputs = Batch.of([tensor.to(self._device) for tensor in batch.tensors()])
            self._recordings[shapes] = _Recording(inputs)
            output = self._warm_up(inputs)
        on_host = output.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream().record_event()

        def result() -> list[float]:
            copied.synchronize()
            return on_host.tolist()

        return result

    def _warm_up(self, inputs: Batch) -> Tensor:
        self._side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side_stream):
            output = self._update(inputs)
        torch.cuda.current_stream().wait_stream(self._side_stream)
        return output

    def _replay(self, recording: _Recording, batch: Batch) -> Tensor:
        for static, fresh in zip(recording.inputs.tensors(), batch.tensors(), strict=True):
            static.copy_(fresh, non_blocking=True)
        if recording.graph is None or recording.output is None:
            recording.graph = torch.cuda.CUDAGraph()
            # The prefetch thread pins memory meanwhile, which the default mode would forbid.
            with torch.cuda.graph(
                recording.graph, self._pool, self._side_stream, capture_error_mode="thread_local"
            ):
                recording.output = self._update(recording.inputs)
        recording.graph.replay()
        return recording.output
