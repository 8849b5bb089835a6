"""The Q-network that actors, the learner and evaluation share."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ..parts import CORES, ENCODERS, load_part
from ..records import Array, Spaces
from ..seeds import Purpose, stream
from ..settings import Settings
from .cores import Core
from .encoder import Encoder, symlog
from .precision import choose_dtype, computing_in

CPU = torch.device("cpu")


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())


class Network(nn.Module):
    """Use in three stages: `prepare` and `embed` distinct frames, then `unroll` over time."""

    def __init__(self, spaces: Spaces, settings: Settings, device: torch.device = CPU) -> None:
        super().__init__()
        width = settings.hidden_size
        self.spaces, self.device, self.dueling = spaces, device, settings.dueling
        self.dtype = choose_dtype(settings.precision, spaces, device)
        self.encoder: Encoder = load_part(ENCODERS[settings.encoder])(spaces, settings)
        with torch.no_grad():
            features = self.encoder.learned(self.encoder.fixed(self.blank_frame()))
        self.projection = dense(features.shape[1], width)
        self.history = nn.Linear(spaces.num_actions + 1, width)
        self.core: Core = load_part(CORES[settings.core])(spaces, settings)
        self.head = dense(width, width)
        self.output = nn.Linear(width, spaces.num_actions + self.dueling)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def blank_frame(self) -> Tensor:
        return torch.from_numpy(np.zeros((1, *self.spaces.obs_shape), self.spaces.obs_dtype))

    def prepare(self, frames: Tensor) -> Tensor:
        """The encoder's fixed stage. [N, ...] -> [N, ...]."""
        with computing_in(self.dtype, self.device):
            prepared: Tensor = self.encoder.fixed(frames)
        return prepared

    def embed(self, prepared: Tensor) -> Tensor:
        """[N, ...] -> [N, H]."""
        with computing_in(self.dtype, self.device):
            embedding: Tensor = self.projection(self.encoder.learned(prepared))
        return embedding.float()

    def unroll(
        self, embedding: Tensor, prev_action: Tensor, prev_reward: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """([T, B, H], [T, B], [T, B], [B, S]) -> (Q-values [T, B, A], state [B, S])."""
        actions = torch.arange(self.spaces.num_actions, device=self.device)
        history = torch.cat([prev_action[..., None] == actions, symlog(prev_reward)[..., None]], -1)
        inputs = embedding + self.history(history)
        # A GPU gains little from bf16 here, and cuDNN would turn it into fp16.
        dtype = self.dtype if self.device == CPU else torch.float32
        with computing_in(dtype, self.device):
            memory, state = self.core(inputs.to(dtype), state)
            hidden = self.head(memory + embedding)
        q = self.output(hidden.float())  # bf16 could not tell close actions apart
        if self.dueling:
            value, advantage = q[..., :1], q[..., 1:]
            q = value + advantage - advantage.mean(-1, keepdim=True)
        return q, state

    def _heavy_matrices(self) -> Iterator[nn.Parameter]:
        for part in (self.encoder, self.projection, self.core, self.head):
            yield from (parameter for parameter in part.parameters() if parameter.dim() > 1)

    def cast_for_acting(self) -> None:
        """Cast once what autocast would cast at every step."""
        for parameter in self._heavy_matrices():
            parameter.data = parameter.data.to(self.dtype)

    def acting_weights(self, trained: bool) -> dict[str, Tensor]:
        """Copies of the weights that train, or of the others, as small as acting allows."""
        heavy = set(self._heavy_matrices())
        return {
            name: host_copy(parameter.to(self.dtype) if parameter in heavy else parameter)
            for name, parameter in self.named_parameters()
            if parameter.requires_grad == trained
        }

    @torch.no_grad()
    def assign(self, weights: Mapping[str, Tensor]) -> None:
        """Overwrite some of the weights in place."""
        for name, value in weights.items():
            self.get_parameter(name).copy_(value)


def host_copy(tensor: Tensor) -> Tensor:
    """In the plain layout that safetensors needs."""
    return tensor.detach().to(CPU, copy=True, memory_format=torch.contiguous_format)


def restored_network(
    spaces: Spaces, settings: Settings, weights: Mapping[str, Tensor] | None
) -> Network:
    """With None, the weights are still to come. The caller's random state is left as it was."""
    with torch.random.fork_rng(devices=[]):
        network = Network(spaces, settings)
    if weights is not None:
        network.load_state_dict(weights)
    return network


def initial_network(spaces: Spaces, settings: Settings, sample: Array) -> Network:
    """The network that begins a new run. Every other one has these weights loaded into it."""
    with torch.random.fork_rng(devices=[]):
        seed = stream(settings.seed, Purpose.NETWORK).integers(2**63)
        torch.default_generator.manual_seed(int(seed))
        network = Network(spaces, settings)
        network.encoder.initialize(torch.from_numpy(sample))
    return network
