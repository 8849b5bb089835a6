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
        return Spaces(feature_shape(spaces, settings), spaces.num_actions)
    return spaces


def chunk_spec(spaces: Spaces, settings: Settings, core: Core) -> ChunkSpec:
    extras = [(name, "<f4") for name, needed in EXTRA_FIELDS.items() if needed(settings)]
    size = 0 if settings.window_start == "zero" else core.state_size  # no window would read it
    row, state = np.dtype(ROW.descr + extras), np.dtype(core.stored_as)
    return ChunkSpec(stored_spaces(spaces, settings), settings.chunk_length, row, size, state)
