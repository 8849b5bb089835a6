"""Shortcuts for the CPU, which change no value, gradient or name of a weight."""

from torch import Tensor

from ..cores.recurrent import Lstm
from ..encoders.nature import NatureCnn
from ..network import Network
from .repeats import RepeatAwareConvs, Repeats, find_repeats
from .stepped_lstm import SteppedLstm


def accelerate(network: Network) -> Network:
    """Puts every shortcut that suits a network into it, if it is on the CPU."""
    for module in list(network.modules()) if network.history_mask.is_cpu else ():
        if type(module) is Lstm:
            module.__class__ = SteppedLstm
        elif isinstance(module, NatureCnn):
            module.trainable = RepeatAwareConvs(*module.trainable)
    return network


def condense(network: Network, stacks: Tensor) -> Tensor | Repeats:
    """A batch for `network.embed`, in the form that it gets through fastest."""
    if isinstance(layers := network.encoder.trainable, RepeatAwareConvs):
        return find_repeats(stacks, layers.convs) or stacks
    return stacks
