"""The defaults for an --env without a preset, where they depart from those of `Settings`."""

from collections.abc import Collection
from typing import Any

from ..common import layout
from ..common.types import Profile

LARGEST_NATURE_IMAGE = 256  # pixels a side; beyond it, the layer after the convolutions is huge
SMALLEST_CONV_PICTURE = 16  # below it, a perceptron does as well and is faster

# Clipping would change what a user's own rewards ask for, so they are rescaled. The core is not
# shown them, so that the policy can be used where there are none.
CUSTOM_ENVIRONMENT = {
    "flicker": 0.0,
    "standardize": True,
    "rewards": "rescaled",
    "replay_ratio": 4.0,
    "core_inputs": "action",
}
CUSTOM_IMAGES = {
    "hidden_size": 256,
    "num_envs": 16,
    "weight_interval": 100,
    "epsilon_steps": 100_000,
    "learning_starts": 5_000,
    "total_steps": 2_000_000,
}
CUSTOM_VECTORS = {
    "encoder": "mlp",
    "core": "gru",  # learns short memories in a third of the updates that an LSTM needs
    "hidden_size": 96,
    "trace_length": 24,
    "burn_in": 4,
    "gamma": 0.98,
    "td_lambda": 0.6,
    "learning_rate": 1.5e-3,
    "lr_schedule": "linear",
    "lr_factor": 0.1,
    "epsilon_end": 0.05,
    "epsilon_steps": 50_000,
    "learning_starts": 2_000,
    "target_interval": 25,
    "weight_interval": 20,
    "total_steps": 800_000,
}


def defaults_for(profile: Profile, is_atari: bool, asked: Collection[str]) -> dict[str, Any]:
    spaces = profile.spaces
    if is_atari:
        return {} if spaces.is_image else {"encoder": "mlp"}
    own = CUSTOM_ENVIRONMENT | {"normalize_rewards": "reward_scale" not in asked}
    if spaces.is_image:
        nature = max(spaces.obs_shape) <= LARGEST_NATURE_IMAGE
        return own | CUSTOM_IMAGES | {"encoder": "nature" if nature else "conv"}
    for offset, leaf, _ in layout.leaves(spaces.source):
        if (axis := layout.picture_axis(leaf, SMALLEST_CONV_PICTURE)) is not None:
            cells = profile.sample[:, offset : offset + layout.size(leaf)]
            if layout.is_picture(cells.reshape(-1, *leaf["shape"]), axis):
                return own | CUSTOM_IMAGES | {"encoder": "conv"}
    return own | CUSTOM_VECTORS
