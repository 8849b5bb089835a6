"""The scale in which a network holds values, and the way back to the environment's own."""

from torch import Tensor

from ..config.learning import LearningSettings
from .units import RewardUnits

RESCALE_SLOPE = 1e-3


def rescale(x: Tensor) -> Tensor:
    """R2D2's h(x) = sign(x)(√(|x| + 1) − 1) + εx, in a form that keeps its digits near zero."""
    return x / ((x.abs() + 1).sqrt() + 1) + RESCALE_SLOPE * x


def unscale(y: Tensor) -> Tensor:
    """The inverse of `rescale`. With u = √(|x| + 1) − 1, εu² + (1 + 2ε)u = |y|."""
    linear = 1 + 2 * RESCALE_SLOPE
    u = 2 * y.abs() / (linear + (linear**2 + 4 * RESCALE_SLOPE * y.abs()).sqrt())
    return y.sign() * u * (u + 2)


def true_values(
    q: Tensor, t: Tensor, gamma: Tensor, settings: LearningSettings, units: RewardUnits | None
) -> Tensor:
    """A network's values at step `t` of an episode, as discounted sums of the rewards."""
    values = (unscale(q) if settings.rewards == "rescaled" else q) / settings.reward_scale
    if units is None:
        return values
    gain = units.gain.detach()
    return (values / gain).where(gain > 0, 0) + units.offsets_from(t, gamma).float()
