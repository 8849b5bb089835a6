"""The core that --core describes."""

import inspect

from ...config import cores
from ...config.settings import Settings
from ...config.values import Call
from ...errors import DrqnError
from ...registry import CORES, load_part
from ...types import Spaces
from ..actions import ActionParts, choices_of
from ..custom import CustomCore
from .base import Core, RollingWindow
from .recurrent import Memoryless
from .stack import Stack
from .taken import TakenActions


def make_core(spaces: Spaces, settings: Settings) -> Core:
    named = [
        [one for one in layer if one[0] != cores.TAKEN] for layer in cores.layers(settings.core)
    ]
    layers = [[_make_one(one, spaces, settings) for one in layer] for layer in named if layer]
    core = layers[0][0] if layers else Memoryless(spaces, settings)
    if sum(map(len, layers)) > 1 or core.needs_block:
        core = Stack(layers, settings.hidden_size)
    if settings.recalls_actions:
        return TakenActions(core, ActionParts(choices_of(spaces, settings)))
    return RollingWindow(core, settings) if settings.core_window else core


def _make_one(named: Call, spaces: Spaces, settings: Settings) -> Core:
    name, arguments, keywords = named
    if name not in CORES:
        return CustomCore(named, settings.hidden_size)
    signature = inspect.signature(kind := load_part(CORES[name]))
    try:
        signature.bind(spaces, settings, *arguments, **keywords)
    except TypeError:
        takes = ", ".join(list(signature.parameters)[2:]) or "no arguments"
        raise DrqnError(f"In --core, {name} takes {takes}.") from None
    core: Core = kind(spaces, settings, *arguments, **keywords)
    return core
