"""The maths of Q-learning targets, as pure, time-major functions."""

import torch
from torch import Tensor

from ...common.networks.scan import reverse_scan_


def double_q_values(online: Tensor, target: Tensor) -> Tensor:
    """The target network's value of the online network's choice. [T, B, A] -> [T, B]."""
    return target.gather(-1, online.argmax(-1, keepdim=True)).squeeze(-1)


def discounted_sums(terms: Tensor, valid: Tensor, decay: Tensor | float, horizon: int) -> Tensor:
    """At each t, the sum of decay**k × terms[t + k] for k below `horizon`. [T, B] -> [T, B].

    A sum stops at the first step that is not `valid`, where another window may follow.
    """
    sums = reverse_scan_(valid.roll(1, 0).to(terms.dtype) * decay, torch.where(valid, terms, 0))
    if horizon < len(terms):
        breaks = (~valid).cumsum(0)
        unbroken = valid[:-horizon] & (breaks[:-horizon] == breaks[horizon:])
        sums[:-horizon] -= decay**horizon * sums[horizon:] * unbroken
    return sums


def multistep_returns(
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    valid: Tensor,
    decay: Tensor | float,
    horizon: int,
) -> Tensor:
    """Each value plus the discounted TD errors that follow it within the window.

    With a decay of γλ and a horizon of T this is Peng's Q(λ), and with γ and n the n-step return.
    `values` is [T + 1, B] and a decay [B]; the other inputs and the result are [T, B]. The sum is
    in float64, because the values cancel in it.
    """
    values = values.double()
    errors = rewards + discounts * values[1:] - values[:-1]
    return values[:-1] + discounted_sums(errors, valid, decay, horizon)


def window_priorities(errors: Tensor, valid: Tensor) -> Tensor:
    """R2D2's mix of the largest and the mean absolute error. [T, B] -> [B]."""
    sizes = torch.where(valid, errors.abs(), 0)
    return 0.9 * sizes.amax(0) + 0.1 * sizes.sum(0) / valid.sum(0)
