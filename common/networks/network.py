"""The network that actors, the learner and evaluation share."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils.hooks import RemovableHandle

from ..codec import stored_spaces
from ..config.settings import Settings
from ..errors import wrap_errors
from ..registry import CORES, ENCODERS, load_part
from ..seeds import Purpose, stream
from ..types import ILLEGAL, NO_ACTION, Array, Profile, Spaces, not_blank
from .accelerated.packed import Linear
from .cores.recurrent import Core, RollingWindow
from .encoders.base import Encoder, symlog
from .heads.hl_gauss import Histogram
from .precision import choose_dtype, computing_in
from .units import RewardUnits

CPU = torch.device("cpu")
LARGEST_DISCARDED = 512 * 512 * 9  # weights, in a layer that an own encoder may build and drop


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())


def masked(q: Tensor, action_mask: Tensor) -> Tensor:
    """Whatever follows the actions' values is left as it is."""
    actions = action_mask.shape[-1]
    return torch.cat([torch.where(action_mask, q[..., :actions], ILLEGAL), q[..., actions:]], -1)


def visible_rows(frames: Tensor) -> Tensor:
    """Which frames hold anything but zeros. [N, ...] -> [N]."""
    if frames.is_cpu and not torch.compiler.is_exporting():
        return torch.from_numpy(not_blank(frames.numpy()))  # several times as fast
    return frames.flatten(1).float().abs().amax(1) > 0


def _constant(inputs: int, outputs: Tensor) -> nn.Linear:
    """A layer that gives these outputs until it has been trained."""
    layer = nn.Linear(inputs, len(outputs))
    nn.init.zeros_(layer.weight)
    layer.bias.data.copy_(outputs)
    return layer


def make_core(spaces: Spaces, settings: Settings) -> Core:
    core: Core = load_part(CORES, settings.core, "CustomCore")(spaces, settings)
    return RollingWindow(core, settings) if settings.core_window else core


def _blank(spaces: Spaces) -> Tensor:
    return torch.from_numpy(np.zeros((1, *spaces.obs_shape), spaces.obs_dtype))


class Twins(NamedTuple):
    """Rows with the same frame, previous action and reward, as blank rows often have."""

    first: Tensor  # [U], into the T × B rows: one of each kind
    kind: Tensor  # [T, B], into `first`


class Network(nn.Module):
    """Use in three stages: `prepare` distinct frames, `embed` them, then `unroll` over time.

    With --store-features, a frame is what `stored` made of an observation.
    """

    history_mask: Tensor

    def __init__(self, spaces: Spaces, settings: Settings, device: torch.device = CPU) -> None:
        super().__init__()
        width, actions = settings.hidden_size, spaces.num_actions
        self.spaces, self.settings, self.device = spaces, settings, device
        self.stored_spaces = stored_spaces(spaces, settings)
        self.dtype = choose_dtype(settings, spaces, device)
        self.encoder: Encoder = load_part(ENCODERS, settings.encoder, "CustomEncoder")(
            spaces, settings
        )
        with torch.no_grad():
            stack = settings.frame_stack * [self.encoder.fixed(_blank(spaces))]
            features = self.encoder.learned(torch.cat(stack, 1))
        self.projection = dense(features.shape[1], width)
        self.history = nn.Linear(actions + 1, width)
        history_mask = actions * ["action" in settings.core_inputs] + [
            "reward" in settings.core_inputs
        ]
        self.register_buffer("history_mask", torch.tensor(history_mask), persistent=False)
        self.core = make_core(spaces, settings)
        self.head: nn.Module = nn.Identity()
        self.output: nn.Module = nn.Identity()  # a core that plans gives the values itself
        self._sees_embedding = settings.core == "none"
        self.histogram = Histogram(settings.gamma) if settings.hl_gauss else None
        if settings.uses("head"):
            if settings.head == "residual":
                self.head, self._sees_embedding = dense(width, width), True
            first = self.histogram.first_logits() if self.histogram else torch.zeros(1)
            self.output = _constant(self.core.output_size, first.repeat(actions + settings.dueling))
        if settings.on_policy:
            hidden = dense(self.core.output_size + width, width)
            self.baseline = nn.Sequential(hidden, _constant(width, torch.zeros(1)))
        self.reward_units = RewardUnits(settings.gamma) if settings.normalize_rewards else None
        self.to(device)
        for weight in (*self.parameters(), *self.buffers()):
            if weight.dim() == 4:
                weight.data = weight.data.to(memory_format=torch.channels_last)

    @property
    def on_cpu(self) -> bool:
        return self.history_mask.is_cpu

    def blank_frame(self) -> Tensor:
        return _blank(self.stored_spaces)

    def features(self, obs: Tensor) -> Tensor:
        """The encoder's fixed stage. [N, ...] -> [N, ...]."""
        with computing_in(self.dtype, self.device):
            features: Tensor = self.encoder.fixed(self.encoder.in_units(obs))
        return features * visible_rows(obs)[:, None] if self.settings.zero_blanks else features

    def stored(self, obs: Tensor) -> Tensor:
        """The same for visible frames, as replay holds it under --store-features."""
        with computing_in(self.dtype, self.device):
            return self.encoder.stored(obs).view(-1, *self.stored_spaces.obs_shape)

    def prepare(self, frames: Tensor) -> Tensor:
        if not self.settings.store_features:
            return self.features(frames)
        with computing_in(self.dtype, self.device):
            return self.encoder.from_stored(frames)

    def embed(self, stack: Sequence[Tensor]) -> Tensor:
        """--frame-stack prepared frames [N, ...], oldest first -> [N, H]."""
        return self.embed_joined(stack[0] if len(stack) == 1 else torch.cat(list(stack), 1))

    def embed_joined(self, stacks: Any) -> Tensor:
        """`stacks` may have been through the encoder's `condense`."""
        with computing_in(self.dtype, self.device):
            embedding: Tensor = self.projection(self.encoder.learned(stacks))
        return embedding.float()

    def unroll(
        self,
        embedding: Tensor,
        prev_action: Tensor,
        prev_reward: Tensor,
        state: Tensor,
        twins: Twins | None = None,
    ) -> tuple[Tensor, Tensor]:
        """([T, B, H], [T, B], [T, B], [B, S]) -> (Q-values [T, B, A], state [B, S]).

        For an on-policy algorithm, the values are the policy's logits and then its baseline.
        Under --hl-gauss, a network that trains follows them with each action's K logits.
        """
        rows = embedding, prev_action, prev_reward
        # A GPU gains little from bf16 here, and cuDNN would turn it into fp16.
        dtype = self.dtype if self.on_cpu and not self.core.needs_fp32 else torch.float32
        if twins:
            inputs = self._core_inputs(
                *(p.flatten(0, 1).index_select(0, twins.first) for p in rows)
            )
            core = partial(self.core.shared, inputs.to(dtype), twins.kind)
        else:
            core = partial(self.core, self._core_inputs(*rows).to(dtype))
        with computing_in(dtype, self.device):
            memory, state = core(prev_action, state)
            hidden = self.head(memory + embedding if self._sees_embedding else memory)
        q = self._values(self.output(hidden.float()))  # bf16 could not tell close actions apart
        if self.settings.on_policy:  # detached, so that the baseline's loss cannot bend the policy
            q = torch.cat([q, self.baseline(torch.cat([memory, embedding], -1).detach())], -1)
        return q, state

    def _values(self, outputs: Tensor) -> Tensor:
        parts: Tensor = outputs.unflatten(-1, (-1, self.histogram.size if self.histogram else 1))
        if self.settings.dueling:
            value, advantage = parts[..., :1, :], parts[..., 1:, :]
            parts = value + advantage - advantage.mean(-2, keepdim=True)
        if not self.histogram:
            return parts.squeeze(-1)
        q = self.histogram.mean(parts.detach())
        trains = self.output.get_parameter("bias").requires_grad
        return torch.cat([q, parts.flatten(-2)], -1) if trains else q

    def _core_inputs(self, embedding: Tensor, prev_action: Tensor, prev_reward: Tensor) -> Tensor:
        if self.reward_units and "reward" in self.settings.core_inputs:
            prev_reward = self.reward_units(prev_reward) * (prev_action != NO_ACTION)
        actions = torch.arange(self.spaces.num_actions, device=self.device)
        history = torch.cat([prev_action[..., None] == actions, symlog(prev_reward)[..., None]], -1)
        inputs: Tensor = embedding + self.history(history * self.history_mask)
        return inputs

    def _heavy_matrices(self) -> Iterator[nn.Parameter]:
        core = [] if self.core.needs_fp32 else [self.core]
        # Rounding an integer trunk's weights again would make actors and the learner differ.
        encoder = self.encoder.learned if self.settings.resnet_int8 else self.encoder
        for part in (encoder, self.projection, *core, self.head):
            yield from (parameter for parameter in part.parameters() if parameter.dim() > 1)

    def cast_for_acting(self) -> None:
        """Cast once what autocast would cast at every step."""
        for parameter in self._heavy_matrices():
            parameter.data = parameter.data.to(self.dtype)

    def hold_weights(self) -> None:
        """Called on a network that only acts, each time its weights have been set."""
        self.core.hold_weights()
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.hold_weights()

    def acting_weights(self, trained: bool) -> dict[str, Tensor]:
        """Copies of the weights that train, or of the others, as small as acting allows."""
        heavy = set(self._heavy_matrices())
        return {
            name: host_copy(tensor.to(self.dtype) if tensor in heavy else tensor)
            for name, tensor in self.state_dict(keep_vars=True).items()
            if tensor.requires_grad == trained
        }

    def assign(self, weights: Mapping[str, Tensor]) -> None:
        """Overwrite some of the weights in place."""
        if unknown := self.load_state_dict(weights, strict=False).unexpected_keys:
            raise KeyError(f"the network has no weight {unknown[0]}")


def host_copy(tensor: Tensor) -> Tensor:
    """In the plain layout that safetensors needs."""
    return tensor.detach().to(CPU, copy=True, memory_format=torch.contiguous_format)


def _no_larger_than(weights: Mapping[str, Tensor]) -> RemovableHandle:
    """Refuses a layer before it is filled, so that a small file cannot ask for a huge network."""
    most = max([LARGEST_DISCARDED, *(weight.numel() for weight in weights.values())])

    def check(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        if parameter.numel() > most:
            raise ValueError("its settings describe a larger network")

    return register_module_parameter_registration_hook(check)


def restored_network(
    spaces: Spaces, settings: Settings, weights: Mapping[str, Tensor] | None
) -> Network:
    """With None, the weights are still to come. The caller's random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        if weights is None:
            return Network(spaces, settings)
        with wrap_errors("Loading the checkpoint's weights"), _no_larger_than(weights):
            network = Network(spaces, settings)
            network.load_state_dict(weights)
    return network


def initial_network(spaces: Spaces, settings: Settings, sample: Array) -> Network:
    """A network with its first weights. Every other one has weights loaded into it."""
    with torch.random.fork_rng(devices=[]):
        seed = stream(settings.seed, Purpose.NETWORK).integers(2**63)
        torch.default_generator.manual_seed(int(seed))
        network = Network(spaces, settings)
        network.encoder.initialize(torch.from_numpy(sample))
    return network


def first_network(profile: Profile, settings: Settings) -> Network:
    """The one that begins a new run, in the units of its environment."""
    network = initial_network(profile.spaces, settings, profile.sample)
    if network.reward_units:
        network.reward_units.fit(profile, limits_end=settings.time_limits == "terminate")
    return network
