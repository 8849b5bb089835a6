"""The maths of Q-learning targets, as pure, time-major functions."""

import torch
from torch import Tensor


def double_q_values(online: Tensor, target: Tensor) -> Tensor:
    """The target network's value of the online network's choice. [T, B, A] -> [T, B]."""
    return target.gather(-1, online.argmax(-1, keepdim=True)).squeeze(-1)


def trace_weights(length: int, decay: float, horizon: int) -> Tensor:
    """Row t weighs the TD error of step t + k by decay**k, for k below `horizon`. [T, T]."""
    ahead = torch.arange(length)[None] - torch.arange(length)[:, None]
    return torch.where((ahead >= 0) & (ahead < horizon), decay ** ahead.clamp(min=0).double(), 0)


def multistep_returns(
    rewards: Tensor, discounts: Tensor, values: Tensor, valid: Tensor, weights: Tensor
) -> Tensor:
    """Each value plus the weighted TD errors that follow it within the window.

    With `trace_weights(T, γλ, T)` this is Peng's Q(λ), and with `trace_weights(T, γ, n)` the
    n-step return. `values` is [T + 1, B]; the other inputs and the result are [T, B]. The sum is
    in float64, because the values cancel in it.
    """
    values = values.double()
    errors = rewards + discounts * values[1:] - values[:-1]
    return values[:-1] + weights @ torch.where(valid, errors, 0)


def window_priorities(errors: Tensor, valid: Tensor) -> Tensor:
    """R2D2's mix of the largest and the mean absolute error. [T, B] -> [B]."""
    sizes = torch.where(valid, errors.abs(), 0)
    return 0.9 * sizes.amax(0) + 0.1 * sizes.sum(0) / valid.sum(0)
