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
    """Whether observations need units. Bytes and one-hot vectors always have the same range."""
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
    """Takes each number of a flat observation [N, D] less its centre, and over its unit."""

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
        """Sets the units from a sample. The cells of a picture share their channel's."""
        for first, leaf, _ in self._arrays:
            place = slice(first, first + layout.size(leaf))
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
    """An offset that is taken off the reward of each of an episode's first steps, and a gain.

    An episode that terminates sooner pays back the rest, so the best policy stays the same
    (potential-based shaping: Ng, Harada and Russell, 1999).
    """

    offset: Tensor
    steps: Tensor  # for which it is taken off

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, rewards: Tensor) -> Tensor:
        return (rewards - self.offset) * self.gain.detach()

    @torch.no_grad()
    def fit(self, profile: Profile, limits_end: bool) -> None:
        rewards = torch.from_numpy(profile.rewards)
        offset = rewards.median()
        spread = (rewards - offset).abs().max()
        ends = [ended or limits_end for ended in profile.terminated]
        fixed = len(ends) > 1 and all(ends) and len(set(profile.lengths)) == 1
        # A cost for each step draws the agent to states that it has not tried, and so is kept.
        endless = not any(ends) and self._gamma < 1 and (offset > 0 or 0 < spread < -offset)
        if fixed or endless:
            self.offset.copy_(offset)
            self.steps.fill_(profile.lengths[0] if fixed else 2**53)
        self.gain.copy_(_inverse((rewards - self.offset).abs().max()))

    @torch.no_grad()
    def complete(self, rewards: Tensor) -> None:
        """Sets the gain at the first reward, and lowers it at one that is far larger."""
        gain = _inverse(rewards.abs().max()).float()
        shrunk = torch.where(gain > 0, self.gain.minimum(LARGEST_REWARD * gain), self.gain)
        self.gain.copy_(torch.where(self.gain > 0, shrunk, gain))

    def offset_at(self, t: Tensor) -> Tensor:
        return self.offset * (t < self.steps)

    def offsets_from(self, t: Tensor, gamma: Tensor) -> Tensor:
        """The discounted sum of the offsets from step `t` on."""
        left = (self.steps - t).clamp(min=0).double()
        return self.offset * torch.where(gamma < 1, (1 - gamma**left) / (1 - gamma), left)
