"""The network that actors, the learner and evaluation share."""

import torch
from torch import Tensor, nn

from ..config.settings import Settings
from ..registry import ENCODERS, load_part
from ..types import ILLEGAL, NO_ACTION, Spaces
from .actions import ActionParts, choices_of
from .cores.base import Packing
from .cores.build import make_core
from .custom import CustomEncoder
from .encoders.base import Encoder, blank_frame, symlog, visible_rows
from .heads.base import Head, HeadOutput, dense
from .heads.memoryless import WithMemoryless
from .precision import choose_dtype, computing_in
from .units import RewardUnits

CPU = torch.device("cpu")


class Network(nn.Module):
    """An encoder, a recurrent core and a head.

    Frames pass `features` and `embed` in any order, so a blank one need pass only once. `forward`
    then runs the core and the head along time.
    """

    history_mask: Tensor  # [A + 1]: which of the previous action and reward the core sees
    policy = 0  # the place among the settings' policies of the one that plays

    def __init__(self, spaces: Spaces, settings: Settings, device: torch.device = CPU) -> None:
        super().__init__()
        self.actions = ActionParts(choices_of(spaces, settings))
        actions = self.actions.count * self.actions.width
        width, name = settings.hidden_size, settings.encoder
        self.spaces, self.settings, self.device = spaces, settings, device
        self.dtype = choose_dtype(settings, spaces, device)
        kind = load_part(ENCODERS[name]) if name in ENCODERS else CustomEncoder
        self.encoder: Encoder = kind(spaces, settings)
        with torch.no_grad():
            stack = settings.frame_stack * [self.encoder.frozen(blank_frame(spaces))]
            self.projection = dense(self.encoder.trainable(torch.cat(stack, 1)).shape[1], width)
        self.history = nn.Linear(actions + 1, width)
        seen = actions * ["action" in settings.core_inputs] + ["reward" in settings.core_inputs]
        self.register_buffer("history_mask", torch.tensor(seen), persistent=False)
        self.core = make_core(spaces, settings)
        residual = settings.uses("head") and settings.head == "residual"
        self._skips_core = residual or settings.core in ("none", "taken")
        self.hidden = dense(width, width) if residual else nn.Identity()
        kind = WithMemoryless if settings.memoryless_head else load_part(settings.parts.head)
        self.head: Head = kind(spaces, settings, self.core.output_size)
        self.reward_units = RewardUnits(settings.gamma) if settings.normalize_rewards else None
        self.to(device)
        for weight in (*self.parameters(), *self.buffers()):
            if weight.dim() == 4:
                weight.data = weight.data.to(memory_format=torch.channels_last)

    def features(self, frames: Tensor) -> Tensor:
        """The encoder's frozen stage, on frames [N, ...] as replay holds them."""
        with computing_in(self.dtype, self.device):
            if self.settings.store_features:
                return self.encoder.from_stored(frames)
            features: Tensor = self.encoder.frozen(self.encoder.in_units(frames))
        return features * visible_rows(frames)[:, None] if self.settings.zero_blanks else features

    def embed(self, stacks: object) -> Tensor:
        """The embeddings [N, H] of stacks of features, joined along dimension 1, oldest first."""
        with computing_in(self.dtype, self.device):
            embedding: Tensor = self.projection(self.encoder.trainable(stacks))
        return embedding.float()

    def forward(
        self,
        embedding: Tensor,
        prev_action: Tensor,
        prev_reward: Tensor,
        state: Tensor,
        packing: Packing | None = None,
    ) -> tuple[HeadOutput, Tensor]:
        """The head's output and the last state, from [T, B, H], [T, B], [T, B] and [B, S].

        With a `packing` B is 1, the state is that of each window, and it comes back unchanged.
        """
        if self.reward_units and "reward" in self.settings.core_inputs:
            prev_reward = self.reward_units(prev_reward) * (prev_action != NO_ACTION)
        history = torch.cat([self.actions.one_hot(prev_action), symlog(prev_reward)[..., None]], -1)
        inputs = embedding + self.history(history * self.history_mask)
        # A GPU gains little from bf16 here, and cuDNN would turn it into fp16.
        dtype = self.dtype if inputs.is_cpu and not self.core.needs_fp32 else torch.float32
        with computing_in(dtype, self.device):
            if packing is None:
                memory, state = self.core(inputs.to(dtype), prev_action, state)
            else:
                rows = inputs.squeeze(1).to(dtype), prev_action.squeeze(1)
                memory = self.core.packed(*rows, state, packing)[:, None]
            taken = []
            if (surplus := memory.shape[-1] - self.core.output_size) > 0:
                memory, *taken = memory.split([self.core.output_size, surplus], -1)
            hidden = self.hidden(memory + embedding if self._skips_core else memory)
        hidden = hidden.float()  # bf16 would blur close actions
        output = self.head(torch.cat([hidden, *taken], -1) if taken else hidden, memory, embedding)
        return self._without_surplus(output) if self.actions.uneven else output, state

    def _without_surplus(self, output: HeadOutput) -> HeadOutput:
        """Rules out the values that a part has only because another part has more."""
        values = output.action_values.unflatten(1, (-1, self.actions.count))
        values = torch.where(self.actions.exists(), values, ILLEGAL)
        return HeadOutput(values.flatten(1, 2), output.extras)
