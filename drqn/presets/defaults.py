"""The defaults for an --env without a preset, where they depart from those of `Settings`."""

from typing import Any

from ..common import layout
from ..common.config import cores
from ..common.types import Profile
from .budget import FOR_IMAGES, FOR_VECTORS

Values = dict[str, Any]

LARGEST_NATURE_IMAGE = 256  # pixels a side; beyond it, the layer after the convolutions is huge
SMALLEST_CONV_PICTURE = 16  # below it, a perceptron does as well and is faster

# Clipping would change what a user's own rewards ask for, so they are rescaled. The core is not
# shown them, so that the policy can be used where there are none.
CUSTOM_ENVIRONMENT: Values = {
    "flicker": 0.0,
    "standardize": True,
    "rewards": "rescaled",
    "core_inputs": "action",
}
CUSTOM_IMAGES: Values = {"hidden_size": 256, "weight_interval": 100, "total_steps": 2_000_000}
CUSTOM_VECTORS: Values = {
    "encoder": "mlp",
    "core": "lru+phases+taken",
    "hidden_size": 96,
    "gamma": 0.99,
    "td_lambda": 0.6,
    "learning_rate": 2e-3,
    "adam_epsilon": 1e-6,
    "lr_schedule": "linear",
    "lr_factor": 0.1,
    "epsilon_end": 0.05,
    "target_interval": 25,
    "weight_interval": 20,
    "total_steps": 800_000,
}
SHORT_GAMMAS = (0.9, 0.0)
# For a core that goes step by step, or a user who asks for windows side by side.
SHORT_WINDOWS = {"trace_length": 24, "burn_in": 4}
OF_SHORT_WINDOWS = {"window_start", "batch_size", "burn_in", "burn_in_gradient", "sampling"}
PARALLEL_CORES = {"lru", "phases", "attention", "taken"}
SHORTEST_TRACE, ENDLESS_TRACE = 64, 128

MOST_JOINT_ACTIONS = 256  # combinations, beyond which each part of an action gets a head


def defaults_for(profile: Profile, is_atari: bool, asked: Values) -> Values:
    spaces = profile.spaces
    if is_atari:
        return {} if spaces.is_image else {"encoder": "mlp"}
    own = CUSTOM_ENVIRONMENT | {"normalize_rewards": "reward_scale" not in asked}
    if len(spaces.part_sizes) > 1 and spaces.num_actions > MOST_JOINT_ACTIONS:
        own["action_heads"] = "parts"
    if encoder := _picture_encoder(profile):
        return own | CUSTOM_IMAGES | {"encoder": encoder} | budget_for(profile, asked)
    windows = _windows(profile, CUSTOM_VECTORS | asked)
    return own | CUSTOM_VECTORS | _discounts(asked) | windows | budget_for(profile, asked)


def budget_for(profile: Profile, asked: Values) -> Values:
    """The defaults that follow --total-steps."""
    pictures = _picture_encoder(profile)
    budget, usual = (FOR_IMAGES, CUSTOM_IMAGES) if pictures else (FOR_VECTORS, CUSTOM_VECTORS)
    return budget.settings((usual | asked)["total_steps"], profile.step_seconds)


def _picture_encoder(profile: Profile) -> str | None:
    """The encoder for an observation that is a picture or holds one."""
    spaces = profile.spaces
    if spaces.is_image:
        return "nature" if max(spaces.obs_shape) <= LARGEST_NATURE_IMAGE else "conv"
    for offset, leaf, _ in layout.leaves(spaces.source):
        if (axis := layout.picture_axis(leaf, SMALLEST_CONV_PICTURE)) is not None:
            cells = profile.sample[:, offset : offset + layout.size(leaf)]
            if layout.is_picture(cells.reshape(-1, *leaf["shape"]), axis):
                return "conv"
    return None


def _discounts(asked: Values) -> Values:
    """Shorter discounts beside --gamma, which are chosen among unless the user has named it."""
    gamma = asked.get("gamma", CUSTOM_VECTORS["gamma"])
    shorter = tuple(short for short in SHORT_GAMMAS if short < gamma)
    return {"extra_gammas": shorter, "choose_gamma": "gamma" not in asked}


def _windows(profile: Profile, chosen: Values) -> Values:
    """Whole episodes if random play has ended any, and otherwise long windows."""
    packs = set(cores.names(chosen["core"])) <= PARALLEL_CORES and not OF_SHORT_WINDOWS & {*chosen}
    packs = packs and chosen.get("algorithm", "q-learning") == "q-learning"
    if not (packs or chosen.get("window_start") == "episode"):
        return SHORT_WINDOWS
    longest = max(SHORTEST_TRACE, *profile.lengths) if profile.lengths else ENDLESS_TRACE
    return {"window_start": "episode", "trace_length": 1 << (longest - 1).bit_length()}
