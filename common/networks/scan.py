"""The linear recurrence h[t] = a[t] h[t − 1] + u[t], for all steps at once.

Neighbouring steps are joined in pairs, which are a recurrence of half the length. So the work is
linear in T and the depth logarithmic, and nothing is divided by a power of `a`.
"""

from typing import Any

import torch
from torch import Tensor


def scan_(a: Tensor, u: Tensor) -> Tensor:
    """Turns `u` [T, ...] into h in place, from h[−1] = 0. A zero in `a` begins afresh."""
    if u.shape[0] > 1:
        odd, of_odd = u[1::2], a[1::2]
        odd.addcmul_(of_odd, u[:-1:2])
        scan_(of_odd * a[:-1:2], odd)
        u[2::2].addcmul_(a[2::2], u[1:-1:2])
    return u


def reverse_scan_(a: Tensor, u: Tensor) -> Tensor:
    """The transpose of `scan_`, which solves h[t] = a[t + 1] h[t + 1] + u[t]."""
    if u.shape[0] > 1:
        odd, of_odd = u[1::2], a[1::2]
        u[1:-1:2].addcmul_(a[2::2], u[2::2])
        reverse_scan_(of_odd * a[:-1:2], odd)
        u[:-1:2].addcmul_(of_odd, odd)
    return u


def _complex(pairs: Tensor) -> Tensor:
    """[..., 2 U] -> [..., U]."""
    return torch.view_as_complex(pairs.unflatten(-1, (-1, 2)))


class _Scan(torch.autograd.Function):
    """A complex `scan_` with its gradient. All that can be is done in reals, which are faster."""

    @staticmethod
    def forward(context: Any, factor: Tensor, goes_on: Tensor, u: Tensor) -> Tensor:
        h = u.clone(memory_format=torch.contiguous_format)
        scan_(_complex(factor * goes_on), _complex(h))
        context.save_for_backward(factor, goes_on, h)
        return h

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor]:
        """Runs on the gradients' conjugates, for which the factors stay as they are."""
        factor, goes_on, h = context.saved_tensors
        conjugate = 1 - 2.0 * (torch.arange(len(factor), device=factor.device) % 2)
        of_u = (gradients[0] * conjugate).contiguous()
        reverse_scan_(_complex(factor * goes_on), _complex(of_u))
        products = _complex(h[:-1] * goes_on[1:]).mul_(_complex(of_u[1:]))
        of_factor = torch.view_as_real(products).flatten(-2).sum_to_size(factor.shape)
        return of_factor * conjugate, None, of_u.mul_(conjugate)


def scan(factor: Tensor, goes_on: Tensor, u: Tensor) -> Tensor:
    """The h [T, ..., 2 U] of complex numbers as real pairs, with gradients.

    `a` is `factor` [2 U] wherever `goes_on` [T, ..., 1], and elsewhere zero.
    """
    return _Scan.apply(factor, goes_on.to(factor.dtype), u)  # type: ignore[no-any-return]
