"""The one inference step, which actors, evaluation, loaded policies and exports all take."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..types import NO_ACTION
from .network import Network, visible_rows


class Memory(NamedTuple):
    """All that a policy remembers of N episodes."""

    core: Tensor  # [N, S]
    earlier: list[Tensor]  # the prepared frames of a stack before the present one, oldest first


class OneStep(nn.Module):
    """A network as a pure step from an observation and a memory to values and the next memory.

    Actors call its two halves, `perceive` and `advance`, because replay holds what lies between.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.requires_grad_(False)
        self._earlier = network.settings.frame_stack - 1
        self.hold_weights()
        self.state_size = network.core.state_size + self._earlier * self._blank.numel()

    def hold_weights(self) -> None:
        """Call it each time the network's weights have been set."""
        self.network.hold_weights()
        self._blank = self.network.prepare(self.network.blank_frame())
        self._blank_embedding = self.network.embed((1 + self._earlier) * [self._blank])

    def forward(
        self, obs: Tensor, prev_action: Tensor, prev_reward: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """([N, ...], [N], [N], [N, S]) -> (values [N, A], state). NO_ACTION begins an episode.

        A row of state is the flattened memory.
        """
        sizes = [self.network.core.state_size, *self._earlier * [self._blank.numel()]]
        core, *layers = state.split(sizes, 1)
        memory = Memory(core, [layer.unflatten(1, self._blank.shape[1:]) for layer in layers])
        q, _, after = self.advance(self.preprocess(obs), prev_action, prev_reward, memory)
        return q, torch.cat([after.core, *(layer.flatten(1) for layer in after.earlier)], 1)

    def empty_memory(self, count: int) -> Memory:
        blanks = self._blank.expand(count, *self._blank.shape[1:])
        return Memory(torch.zeros(count, self.network.core.state_size), self._earlier * [blanks])

    def preprocess(self, obs: Tensor) -> Tensor:
        """Observations as replay holds them, which with --store-features is as features."""
        network = self.network
        if not network.settings.store_features:
            return obs
        return _of_visible(obs, network.stored, network.blank_frame())

    def advance(
        self, frames: Tensor, prev_action: Tensor, prev_reward: Tensor, memory: Memory
    ) -> tuple[Tensor, Tensor, Memory]:
        """Returns the values [N, A], the core's state that they began from, and the next memory."""
        network, goes_on = self.network, prev_action != NO_ACTION
        before, stack = torch.where(goes_on[:, None], memory.core, 0), []
        if self._earlier:
            keeps = goes_on.reshape(-1, *(1 for _ in self._blank.shape[1:]))
            stack = [torch.where(keeps, layer, self._blank) for layer in memory.earlier]
            stack.append(network.prepare(frames.clone()))  # the caller may write to its own
        embedding = network.embed(stack) if stack else self._embed(frames)
        reward = torch.where(goes_on, prev_reward, 0)
        q, after = network.unroll(embedding[None], prev_action[None], reward[None], before)
        return q[0, :, : network.spaces.num_actions], before, Memory(after, stack[1:])

    def _embed(self, frames: Tensor) -> Tensor:
        """Blank frames share one embedding, but in an export, whose shapes may not follow data."""
        network = self.network

        def embed(frames: Tensor) -> Tensor:
            return network.embed([network.prepare(frames)])

        if torch.compiler.is_exporting():
            return embed(frames)
        return _of_visible(frames, embed, self._blank_embedding)


def _of_visible(frames: Tensor, compute: Callable[[Tensor], Tensor], of_blank: Tensor) -> Tensor:
    """`compute` for the visible frames alone. `of_blank` [1, ...] stands in for the others."""
    visible = visible_rows(frames)
    if len(rows := visible.nonzero()[:, 0]) == len(frames):
        return compute(frames)
    kinds = [of_blank, compute(frames.index_select(0, rows))] if len(rows) else [of_blank]
    return torch.cat(kinds).index_select(0, visible.cumsum(0) * visible)
