"""The update as CUDA graphs, which a GPU runs without the learner waiting for it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from ..common.errors import describe
from .batch import Batch
from .update import Update

Result = Callable[[], list[float]]  # waits for an update, then gives its output

CHECK_FACTOR = 8  # a graph is checked at its replays 1, 8, 64, …
# Kernels that add in no fixed order make even two eager updates differ, and Adam magnifies that.
OUTPUT_TOLERANCE, CHANGE_TOLERANCE = 0.02, 0.1


@dataclass(slots=True)
class _Recording:
    """The graph for one shape of batch, and the memory that it reads and writes."""

    inputs: Batch
    graph: torch.cuda.CUDAGraph | None = None
    output: Tensor | None = None
    replays: int = 0
    next_check: int = 1


class GraphedUpdate:
    """An update that is captured as a CUDA graph when a shape of batch comes a second time.

    Each batch makes exactly one update. The graphs share their memory, which is safe because an
    output is copied out before the next graph runs. After a capture that fails, or a graph that
    disagrees with the eager update, all updates are eager.
    """

    def __init__(self, update: Update, device: torch.device) -> None:
        self._update, self._device = update, device
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._side_stream = torch.cuda.Stream(device)
        self.gave_way: str | None = None  # what to tell the user, once updates are eager

    def __call__(self, batch: Batch) -> Result:
        shapes = tuple(tensor.shape for tensor in batch.tensors())
        if self.gave_way:
            output = self._update(self._on_device(batch))
        elif recording := self._recordings.get(shapes):
            for static, fresh in zip(recording.inputs.tensors(), batch.tensors(), strict=True):
                static.copy_(fresh, non_blocking=True)
            output = self._replay(recording)
        else:
            self._recordings[shapes] = _Recording(inputs := self._on_device(batch))
            output = self._warm_up(inputs)
        on_host = output.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream().record_event()

        def result() -> list[float]:
            copied.synchronize()
            return on_host.tolist()

        return result

    def _on_device(self, batch: Batch) -> Batch:
        return batch.map(lambda tensor: tensor.to(self._device, non_blocking=True))

    def _warm_up(self, inputs: Batch) -> Tensor:
        self._side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side_stream):
            output = self._update(inputs)
        torch.cuda.current_stream().wait_stream(self._side_stream)
        return output

    def _replay(self, recording: _Recording) -> Tensor:
        if recording.graph is None or recording.output is None:
            try:
                recording.graph, recording.output = self._capture(recording.inputs)
            except Exception as error:  # any fault that is not the capture's comes again, eagerly
                self._give_way(f"could not be captured as a CUDA graph ({describe(error)})")
                return self._update(recording.inputs)
        recording.replays += 1
        if recording.replays < recording.next_check:
            recording.graph.replay()
            return recording.output
        recording.next_check *= CHECK_FACTOR
        return self._checked(recording.graph, recording.inputs, recording.output)

    def _capture(self, inputs: Batch) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        graph = torch.cuda.CUDAGraph()
        # The prefetch thread pins memory meanwhile, which the default mode would forbid.
        capturing = torch.cuda.graph(
            graph, self._pool, self._side_stream, capture_error_mode="thread_local"
        )
        # A capture that CUDA breaks off would leave its stream as the current one.
        with torch.cuda.stream(torch.cuda.current_stream()), capturing, _refusing_waits():
            return graph, self._update(inputs)

    def _checked(self, graph: torch.cuda.CUDAGraph, inputs: Batch, output: Tensor) -> Tensor:
        """Makes the update both ways from the same state, and keeps the eager one."""
        state, weights = self._update.state(), self._update.trained_weights()
        saved, before = [tensor.clone() for tensor in state], _joined(weights)
        graph.replay()
        graphed_output, graphed_change = output.clone(), _joined(weights) - before
        for tensor, value in zip(state, saved, strict=True):
            tensor.copy_(value)
        eager_output = self._update(inputs)
        if _differ(graphed_output, eager_output, OUTPUT_TOLERANCE) or _differ(
            graphed_change, _joined(weights) - before, CHANGE_TOLERANCE
        ):
            self._give_way("gave another result as a CUDA graph")
        return eager_output

    def _give_way(self, reason: str) -> None:
        self.gave_way = f"The update {reason}, so it now runs eagerly, which is slower."


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """Makes torch refuse an `.item()` itself, before CUDA would break the capture off."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode does not find every wait
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode(before)


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _differ(got: Tensor, expected: Tensor, tolerance: float) -> bool:
    """Whether a graph's result is off. Not so if the eager update has diverged too."""
    size = expected.norm()
    return bool(size.isfinite() & ~((got - expected).norm() <= tolerance * size))
