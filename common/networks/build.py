"""Building a network: for a new run, or from saved weights."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils.hooks import RemovableHandle

from ..config.settings import Settings
from ..errors import wrap_errors
from ..seeds import Purpose, stream
from ..types import Array, Profile, Spaces
from .network import Network

LARGEST_DISCARDED = 512 * 512 * 9  # weights, in a layer that a custom encoder may build and drop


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
    """A network with these weights, or any if None. The caller's random state is untouched."""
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
    """The network that begins a new run, in the units of its environment."""
    network = initial_network(profile.spaces, settings, profile.sample)
    if network.reward_units:
        network.reward_units.fit(profile, limits_end=settings.time_limits == "terminate")
    return network
