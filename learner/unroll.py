"""Q-values along a batch of windows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..common.networks.network import Network, masked
from .batch import Batch, Rows


@dataclass(frozen=True, slots=True)
class Prepared:
    """A batch's frames after the encoder's fixed stage, which both networks share."""

    burn_in: Tensor | None
    trace: Tensor


@torch.no_grad()
def prepare(network: Network, batch: Batch) -> Prepared:
    burn_in = network.prepare(batch.burn_in.frames) if len(batch.burn_in.prev_action) else None
    return Prepared(burn_in, network.prepare(batch.trace.frames))


def _inputs(network: Network, rows: Rows, prepared: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    steps, stack = len(rows.prev_action), network.settings.frame_stack
    if stack == 1:  # then all blank rows share one embedding
        embeddings = network.embed([prepared]).index_select(0, rows.frame_index.flatten())
    else:
        layers = (rows.frame_index[back : back + steps].flatten() for back in range(stack))
        pixels = prepared.movedim(1, -1)  # so that a channels-last map stays one
        embeddings = network.embed([pixels.index_select(0, at).movedim(-1, 1) for at in layers])
    return embeddings.unflatten(0, rows.prev_action.shape), rows.prev_action, rows.prev_reward


def unroll(network: Network, batch: Batch, prepared: Prepared, carried: Tensor | None) -> Tensor:
    """[T + 1, B, A]. `carried` [B, S] holds the state between updates, and is overwritten."""
    q = _values(network, batch, prepared, carried)
    return masked(q, batch.legal) if network.settings.action_masks else q


def _values(network: Network, batch: Batch, prepared: Prepared, carried: Tensor | None) -> Tensor:
    state = batch.state
    if prepared.burn_in is not None:
        with torch.set_grad_enabled(network.settings.burn_in_gradient and torch.is_grad_enabled()):
            _, warm = network.unroll(*_inputs(network, batch.burn_in, prepared.burn_in), state)
        state = torch.where(batch.burns_in[:, None], warm, state)
    inputs = _inputs(network, batch.trace, prepared.trace)
    if carried is None:
        return network.unroll(*inputs, state)[0]
    # This window's last row is the next one's first, so the state to keep is the one before it.
    embedding, prev_action, prev_reward = inputs
    state = torch.where(batch.continues[:, None], carried, state)
    q, state = network.unroll(embedding[:-1], prev_action[:-1], prev_reward[:-1], state)
    with torch.no_grad():
        carried.copy_(state)
        last, _ = network.unroll(embedding[-1:], prev_action[-1:], prev_reward[-1:], state)
    return torch.cat([q, last])
