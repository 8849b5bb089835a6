"""The one inference step, which actors, evaluation, loaded policies and exports all take."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..types import NO_ACTION
from .encoders.base import blank_frame, visible_rows
from .network import CPU, Network
from .precision import computing_in
from .storage import stored_spaces


class Memory(NamedTuple):
    """All that a policy remembers of N episodes."""

    core: Tensor  # [N, S]
    earlier: list[Tensor]  # the features of a stack before the present one, oldest first


class OneStep(nn.Module):
    """A network as a pure step from an observation and a memory to values and the next memory.

    Actors call its two halves, `preprocess` and `advance`, because replay holds what lies between.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.requires_grad_(False)
        self._earlier = network.settings.frame_stack - 1
        self._blank_frame = blank_frame(stored_spaces(network.spaces, network.settings))
        self.refresh()
        self.state_size = network.core.state_size + self._earlier * self._blank.numel()

    def refresh(self) -> None:
        """Computes what a blank frame gives. Call it each time the weights have been set."""
        self._blank = self.network.features(self._blank_frame)
        self._blank_embedding = self.network.embed(
            torch.cat((1 + self._earlier) * [self._blank], 1)
        )

    def forward(
        self, obs: Tensor, prev_action: Tensor, prev_reward: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The policy's values [N × P, A], and the next state, which is a flat `Memory` [N, S].

        NO_ACTION begins an episode. P is 1, unless each part of an action has a head.
        """
        sizes = [self.network.core.state_size, *self._earlier * [self._blank.numel()]]
        core, *layers = state.split(sizes, 1)
        memory = Memory(core, [layer.unflatten(1, self._blank.shape[1:]) for layer in layers])
        q, _, after = self.advance(self.preprocess(obs), prev_action, prev_reward, memory)
        q = q[:, self.network.policy].flatten(0, 1)
        return q, torch.cat([after.core, *(layer.flatten(1) for layer in after.earlier)], 1)

    def empty_memory(self, count: int) -> Memory:
        blanks = self._blank.expand(count, *self._blank.shape[1:])
        return Memory(torch.zeros(count, self.network.core.state_size), self._earlier * [blanks])

    def preprocess(self, obs: Tensor) -> Tensor:
        """Observations as replay holds them, which with --store-features is as features."""
        if not self.network.settings.store_features:
            return obs
        with computing_in(self.network.dtype, CPU):
            stored = _of_visible(obs, self.network.encoder.stored, self._blank_frame.flatten(1))
        return stored.view(-1, *self._blank_frame.shape[1:])

    def advance(
        self, frames: Tensor, prev_action: Tensor, prev_reward: Tensor, memory: Memory
    ) -> tuple[Tensor, Tensor, Memory]:
        """The values [N, policies, P, A], the core's state before them, and the next memory."""
        network, goes_on = self.network, prev_action != NO_ACTION
        before = torch.where(goes_on[:, None], memory.core, network.core.initial_state())
        stack = []
        if self._earlier:
            keeps = goes_on.reshape(-1, *(1 for _ in self._blank.shape[1:]))
            stack = [torch.where(keeps, layer, self._blank) for layer in memory.earlier]
            stack.append(network.features(frames.clone()))  # the caller may write to its own
        embedding = network.embed(torch.cat(stack, 1)) if stack else self._embed(frames)
        reward = torch.where(goes_on, prev_reward, 0)
        output, after = network(embedding[None], prev_action[None], reward[None], before)
        layout = -1, len(network.settings.policies), network.actions.count
        return output.action_values[0].unflatten(0, layout), before, Memory(after, stack[1:])

    def _embed(self, frames: Tensor) -> Tensor:
        """The frames' embeddings. Blanks share one, but in an export, whose shapes are fixed."""

        def embed(frames: Tensor) -> Tensor:
            return self.network.embed(self.network.features(frames))

        if torch.compiler.is_exporting():
            return embed(frames)
        return _of_visible(frames, embed, self._blank_embedding)


def _of_visible(frames: Tensor, compute: Callable[[Tensor], Tensor], of_blank: Tensor) -> Tensor:
    """The result of `compute` on the visible frames, with `of_blank` [1, ...] for the others."""
    visible = visible_rows(frames)
    if len(rows := visible.nonzero()[:, 0]) == len(frames):
        return compute(frames)
    kinds = [of_blank, compute(frames.index_select(0, rows))] if len(rows) else [of_blank]
    return torch.cat(kinds).index_select(0, visible.cumsum(0) * visible)
