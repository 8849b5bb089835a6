"""A network's outputs along a batch of windows."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..common.networks.accelerated import condense
from ..common.networks.heads.base import HeadOutput
from ..common.networks.network import Network
from ..common.types import ILLEGAL
from .batch import Batch, Rows


class Features(NamedTuple):
    """A batch's frames after the encoder's frozen stage, which both networks share."""

    burn_in: object | None
    trace: object


@torch.no_grad()
def frozen_features(network: Network, batch: Batch) -> Features:
    burn_in = _stacks(network, batch.burn_in) if len(batch.burn_in.prev_action) else None
    return Features(burn_in, _stacks(network, batch.trace))


def _stacks(network: Network, rows: Rows) -> object:
    """The stack of each row. Stacks of one frame stay one for each frame, which blanks share."""
    steps, stack = len(rows.prev_action), network.settings.frame_stack
    features = network.features(rows.frames)
    if stack > 1:
        layers = (rows.frame_index[back : back + steps].flatten() for back in range(stack))
        pixels = features.movedim(1, -1)  # so that a channels-last map stays one
        features = torch.cat([pixels.index_select(0, at).movedim(-1, 1) for at in layers], 1)
    return condense(network, features)


def _inputs(network: Network, rows: Rows, stacks: object) -> tuple[Tensor, Tensor, Tensor]:
    embeddings = network.embed(stacks)
    if network.settings.frame_stack == 1:
        embeddings = embeddings.index_select(0, rows.frame_index.flatten())
    return embeddings.unflatten(0, rows.prev_action.shape), rows.prev_action, rows.prev_reward


def _first_state(network: Network, batch: Batch, features: Features) -> Tensor:
    """The state [B, S] before the trace: the initial or the stored one, after any burn-in."""
    state = network.core.initial_state().expand(len(batch.starts), -1)
    if batch.state.numel():
        state = torch.where(batch.starts[:, None], state, batch.state)
    if features.burn_in is None:
        return state
    with torch.set_grad_enabled(network.settings.burn_in_gradient and torch.is_grad_enabled()):
        _, warm = network(*_inputs(network, batch.burn_in, features.burn_in), state)
    return torch.where(batch.burns_in[:, None], warm, state)


def unroll(
    network: Network, batch: Batch, features: Features, carried: Tensor | None
) -> HeadOutput:
    """The outputs of T + 1 rows. `carried` [B, S] is the state between updates, and is updated."""
    state = _first_state(network, batch, features)
    inputs = _inputs(network, batch.trace, features.trace)
    if network.settings.packs:
        (values, extras), _ = network(*inputs, state, batch.packing)
    elif carried is None or not len(batch.continues):
        (values, extras), _ = network(*inputs, state)
    else:  # this window's last row is the next one's first, so the state to keep lies before it
        state = torch.where(batch.continues[:, None], carried, state)
        (values, extras), state = network(*(rows[:-1] for rows in inputs), state)
        with torch.no_grad():
            carried.copy_(state)
            last, _ = network(*(rows[-1:] for rows in inputs), state)
        values = torch.cat([values, last.action_values])
        extras = {name: torch.cat([extras[name], last.extras[name]]) for name in extras}
    if network.settings.action_masks:
        by_window = values.unflatten(1, (-1, network.head.columns))
        values = torch.where(batch.action_mask[:, :, None], by_window, ILLEGAL).flatten(1, 2)
    return HeadOutput(values, extras)
