"""A network as one pure step, with all that it remembers in an explicit state."""

import torch
from torch import Tensor, nn

from ..records import NO_ACTION
from .network import Network


class OneStep(nn.Module):
    """What a loaded policy runs, and what is exported.

    A row of state is the core's, and then any earlier frames of a stack, oldest first.
    """

    blank: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.requires_grad_(False)
        network.hold_weights()
        self.register_buffer("blank", network.prepare(network.blank_frame()).float())
        self._core_size, self._earlier = network.core.state_size, network.settings.frame_stack - 1
        self.state_size = self._core_size + self._earlier * self.blank.numel()

    def forward(
        self, obs: Tensor, prev_action: Tensor, prev_reward: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """([N, ...], [N], [N], [N, S]) -> (values [N, A], state). NO_ACTION begins an episode."""
        network, goes_on = self.network, (prev_action != NO_ACTION)[:, None]
        present = network.features(obs).float()
        if network.settings.store_features:
            present = present * (obs.flatten(1).float().amax(1, keepdim=True) > 0)
        memory, stack = torch.where(goes_on, state[:, : self._core_size], 0), [present]
        if self._earlier:
            layers = state[:, self._core_size :].chunk(self._earlier, 1)
            blank = self.blank.flatten(1)
            stack[:0] = (torch.where(goes_on, layer, blank).view_as(present) for layer in layers)
        reward = torch.where(goes_on[:, 0], prev_reward, 0)
        q, memory = network.unroll(
            network.embed(stack)[None], prev_action[None], reward[None], memory
        )
        after = torch.cat([memory, *(layer.flatten(1) for layer in stack[1:])], 1)
        return q[0, :, : network.spaces.num_actions], after
