"""What replay holds for a network: its frames or features, and its core's state."""

import numpy as np

from ..codec import ROW, ChunkSpec
from ..config.settings import Settings
from ..registry import EXTRA_FIELDS
from ..types import Spaces
from .cores.base import Core
from .encoders.resnet import feature_shape


def stored_spaces(spaces: Spaces, settings: Settings) -> Spaces:
    """What replay holds of an observation: itself, or the ResNet's features. A map is bytes."""
    if settings.store_features and spaces.is_image:
        return Spaces(feature_shape(spaces, settings), spaces.num_actions, joint=spaces.joint)
    return spaces


def chunk_spec(spaces: Spaces, settings: Settings, core: Core) -> ChunkSpec:
    extras = [(name, "<f4") for name, needed in EXTRA_FIELDS.items() if needed(settings)]
    size = 0 if settings.window_start == "zero" else core.state_size  # no window would read it
    wide = {"prev_action": "<i8"} if spaces.num_actions > 2**31 else {}
    fields = [(name, wide.get(name, kind)) for name, kind, *_ in ROW.descr]
    row, state = np.dtype(fields + extras), np.dtype(core.stored_as)
    return ChunkSpec(stored_spaces(spaces, settings), settings.chunk_length, row, size, state)
