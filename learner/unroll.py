"""Q-values along a batch of windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.networks.accelerated.gather import rounded_up
from ..common.networks.network import Network, Twins, masked
from .batch import Batch, Rows


@dataclass(frozen=True, slots=True)
class Prepared:
    """A batch's frames after the encoder's fixed stage, which both networks share."""

    burn_in: Any  # None if there is none
    trace: Any
    twins: Twins | None  # in the trace, where finding them pays


@torch.no_grad()
def prepare(network: Network, batch: Batch) -> Prepared:
    burn_in = _stacks(network, batch.burn_in) if len(batch.burn_in.prev_action) else None
    return Prepared(burn_in, _stacks(network, batch.trace), _twins(network, batch.trace))


def _twins(network: Network, rows: Rows) -> Twins | None:
    settings = network.settings
    if not (rows.frames.is_cpu and settings.flicker and settings.frame_stack == 1):
        return None
    frame, action, reward = (part.numpy().ravel() for part in rows[1:])
    alike = (frame == 0) & (reward == 0)
    kinds = np.where(alike, action, network.spaces.num_actions + np.arange(len(frame)))
    _, first, index = np.unique(kinds, return_index=True, return_inverse=True)
    padded = np.pad(first, (0, rounded_up(len(first)) - len(first)))
    return Twins(torch.from_numpy(padded), torch.from_numpy(index).view_as(rows.prev_action))


def _stacks(network: Network, rows: Rows) -> Any:
    """One for each row, or for each frame if a stack is one frame: then blank rows share theirs."""
    steps, stack = len(rows.prev_action), network.settings.frame_stack
    prepared = network.prepare(rows.frames)
    if stack > 1:
        layers = (rows.frame_index[back : back + steps].flatten() for back in range(stack))
        pixels = prepared.movedim(1, -1)  # so that a channels-last map stays one
        prepared = torch.cat([pixels.index_select(0, at).movedim(-1, 1) for at in layers], 1)
    return network.encoder.condense(prepared)


def _inputs(network: Network, rows: Rows, stacks: Any) -> tuple[Tensor, Tensor, Tensor]:
    embeddings = network.embed_joined(stacks)
    if network.settings.frame_stack == 1:
        embeddings = embeddings.index_select(0, rows.frame_index.flatten())
    return embeddings.unflatten(0, rows.prev_action.shape), rows.prev_action, rows.prev_reward


def unroll(network: Network, batch: Batch, prepared: Prepared, carried: Tensor | None) -> Tensor:
    """[T + 1, B, A]. `carried` [B, S] holds the state between updates, and is overwritten."""
    q = _values(network, batch, prepared, carried)
    return masked(q, batch.action_mask) if network.settings.action_masks else q


def _values(network: Network, batch: Batch, prepared: Prepared, carried: Tensor | None) -> Tensor:
    state = batch.state
    if prepared.burn_in is not None:
        with torch.set_grad_enabled(network.settings.burn_in_gradient and torch.is_grad_enabled()):
            _, warm = network.unroll(*_inputs(network, batch.burn_in, prepared.burn_in), state)
        state = torch.where(batch.burns_in[:, None], warm, state)
    inputs = _inputs(network, batch.trace, prepared.trace)
    if carried is None or not len(batch.continues):
        return network.unroll(*inputs, state, prepared.twins)[0]
    # This window's last row is the next one's first, so the state to keep is the one before it.
    embedding, prev_action, prev_reward = inputs
    state = torch.where(batch.continues[:, None], carried, state)
    q, state = network.unroll(embedding[:-1], prev_action[:-1], prev_reward[:-1], state)
    with torch.no_grad():
        carried.copy_(state)
        last, _ = network.unroll(embedding[-1:], prev_action[-1:], prev_reward[-1:], state)
    return torch.cat([q, last])
