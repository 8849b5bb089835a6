"""A network's weights as actors and the target network hold them."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from .network import CPU, Network


def host_copy(tensor: Tensor) -> Tensor:
    """A copy on the CPU, in the plain layout that safetensors needs."""
    return tensor.detach().to(CPU, copy=True, memory_format=torch.contiguous_format)


def _heavy_matrices(network: Network) -> Iterator[nn.Parameter]:
    core = [] if network.core.needs_fp32 else [network.core]
    # Rounding an integer trunk's weights again would make actors and the learner differ.
    encoder = network.encoder.trainable if network.settings.resnet_int8 else network.encoder
    for part in (encoder, network.projection, *core, network.hidden):
        yield from (parameter for parameter in part.parameters() if parameter.dim() > 1)


def cast_for_inference(network: Network) -> None:
    """Casts once the weights that autocast would cast at every step."""
    for parameter in _heavy_matrices(network):
        parameter.data = parameter.data.to(network.dtype)


def acting_weights(network: Network, trained: bool) -> dict[str, Tensor]:
    """Copies of the weights that train, or of the others, as small as acting allows."""
    heavy = set(_heavy_matrices(network))
    return {
        name: host_copy(tensor.to(network.dtype) if tensor in heavy else tensor)
        for name, tensor in network.state_dict(keep_vars=True).items()
        if tensor.requires_grad == trained
    }


def assign(network: Network, weights: Mapping[str, Tensor]) -> None:
    """Overwrites some of a network's weights in place."""
    if unknown := network.load_state_dict(weights, strict=False).unexpected_keys:
        raise KeyError(f"the network has no weight {unknown[0]}")
