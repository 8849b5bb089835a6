"""The units of an environment's inputs and rewards, which learning must not depend on.

Random play gives them. A gain is zero until its input first moves, so setting it later leaves the
network's values on all earlier steps as they were. No gradient reaches a gain. It is marked as
trained so that it is delivered, copied and averaged with the weights.
"""

import math

import torch
from torch import Tensor, nn

from .. import layout
from ..types import Profile, Spaces

SMALLEST_UNIT = 1e-30  # whose inverse float32 still holds
LARGEST_REWARD = 32  # in units; one that is larger enlarges the unit


def takes_units(spaces: Spaces, atari_view: object) -> bool:
    """Bytes and one-hot vectors have the same range in every environment."""
    has_numbers = any(leaf.source["kind"] == "array" for leaf in layout.leaves(spaces.source))
    return has_numbers and not spaces.is_image and atari_view != "ram"


def _inverse(unit: Tensor) -> Tensor:
    return torch.where(unit > SMALLEST_UNIT, 1 / unit, 0)


def _typical(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's median, and the median distance of the values that differ from it."""
    centre = values.median(0).values
    distances = (values - centre).abs()
    return centre, distances.where(distances > 0, torch.nan).nanmedian(0).values


class InputUnits(nn.Module):
    """Flat observations [N, D], each number less its centre and over its unit."""

    centre: Tensor

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        size = math.prod(spaces.obs_shape)
        self._arrays = [a for a in layout.leaves(spaces.source) if a.source["kind"] == "array"]
        self.register_buffer("centre", torch.zeros(size))
        self.gain = nn.Parameter(torch.ones(size))

    def forward(self, flat: Tensor) -> Tensor:
        return (flat - self.centre) * self.gain.detach()

    @torch.no_grad()
    def fit(self, flat: Tensor, smallest_picture: int | None) -> None:
        """The cells of a picture share their channel's units, so that a pattern may move."""
        for offset, leaf, _ in self._arrays:
            place = slice(offset, offset + layout.size(leaf))
            cells = flat[:, place].reshape(len(flat), *leaf["shape"])
            axis = smallest_picture and layout.picture_axis(leaf, smallest_picture)
            if axis is None or not layout.is_picture(cells.numpy(), axis):
                centre, unit = _typical(cells)
            else:
                pooled = cells.movedim((axis + 1, axis + 2), (1, 2)).flatten(0, 2)
                centre, unit = (x.unsqueeze(axis).unsqueeze(axis) for x in _typical(pooled))
            self.centre[place] = centre.expand(leaf["shape"]).flatten()
            self.gain[place] = _inverse(unit).expand(leaf["shape"]).flatten()

    @torch.no_grad()
    def complete(self, flat: Tensor, seen: Tensor) -> None:
        """Sets the gain of each input that first moves in the `seen` [N] rows."""
        distance = torch.where(seen[:, None], (flat - self.centre).abs(), 0).amax(0)
        self.gain.copy_(torch.where(self.gain > 0, self.gain, _inverse(distance)))


class RewardUnits(nn.Module):
    """A wage that is taken off the reward of each of an episode's first steps, and a gain.

    An episode that terminates sooner pays back the rest, so the best policy stays the same
    (potential-based shaping: Ng, Harada and Russell, 1999).
    """

    wage: Tensor
    steps: Tensor  # for which it is taken off

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma
        self.register_buffer("wage", torch.zeros(()))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, rewards: Tensor) -> Tensor:
        return (rewards - self.wage) * self.gain.detach()

    @torch.no_grad()
    def fit(self, profile: Profile, limits_end: bool) -> None:
        rewards = torch.from_numpy(profile.rewards)
        wage = rewards.median()
        spread = (rewards - wage).abs().max()
        ends = [ended or limits_end for ended in profile.terminated]
        fixed = len(ends) > 1 and all(ends) and len(set(profile.lengths)) == 1
        # A cost for each step draws the agent to states that it has not tried, and so is kept.
        endless = not any(ends) and self._gamma < 1 and (wage > 0 or 0 < spread < -wage)
        if fixed or endless:
            self.wage.copy_(wage)
            self.steps.fill_(profile.lengths[0] if fixed else 2**53)
        self.gain.copy_(_inverse((rewards - self.wage).abs().max()))

    @torch.no_grad()
    def complete(self, rewards: Tensor) -> None:
        """Takes in some rewards, less their wages."""
        gain = _inverse(rewards.abs().max()).float()
        shrunk = torch.where(gain > 0, self.gain.minimum(LARGEST_REWARD * gain), self.gain)
        self.gain.copy_(torch.where(self.gain > 0, shrunk, gain))

    def wage_at(self, t: Tensor) -> Tensor:
        return self.wage * (t < self.steps)

    def wages_from(self, t: Tensor) -> Tensor:
        """The discounted sum of the wages from step `t` on."""
        left = (self.steps - t).clamp(min=0).double()
        return self.wage * (
            (1 - self._gamma**left) / (1 - self._gamma) if self._gamma < 1 else left
        )
