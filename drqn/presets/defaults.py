"""The defaults for an --env without a preset, where they depart from those of `Settings`."""

from typing import Any

from ..common import layout
from ..common.config import cores
from ..common.config.settings import Settings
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
    "core": "lru+phases+taken,attention",
    "hidden_size": 64,
    "exploration": "falling-ladder",
    "explore_rare": True,
    "hold_steps": 8,
    "epsilon_end": 0.05,
    "td_lambda": 0.6,
    "advantage_learning": 0.5,
    "optimizer": "muon",
    "learning_rate": 2e-3,
    "adam_epsilon": 1e-6,
    "lr_schedule": "linear",
    "lr_factor": 0.1,
    "target_interval": 8,
    "weight_interval": 20,
    "total_steps": 1_500_000,
}
SHORT_GAMMAS = (0.9, 0.0)

# Settings that ask for another kind of part than the default, and what they then get.
IMPLIED: list[tuple[set[str], Values]] = [
    ({"epsilon_end"}, {"exploration": "linear"}),
    ({"core_size", "core_window"}, {"core": "gru"}),
    ({"batch_size", "burn_in", "burn_in_gradient", "sampling"}, {"window_start": "stored"}),
    ({"batch_steps"}, {"window_start": "episode"}),
]
# Policy gradients learn from each step once, and so get no gain from replaying whole episodes.
ON_POLICY: Values = {"core": "gru", "hidden_size": 96, "gamma": 0.98, "learning_rate": 1.5e-3}
ON_POLICY |= {"optimizer": "adam"}

PARALLEL_CORES = {"lru", "phases", "attention", "taken"}
SHORT_WINDOWS = {"trace_length": 24, "burn_in": 4}
SHORTEST_TRACE, ENDLESS_TRACE = 64, 128

MOST_JOINT_ACTIONS = 256  # combinations, beyond which each part of an action gets a head


def defaults_for(profile: Profile, is_atari: bool, asked: Values) -> Values:
    spaces = profile.spaces
    if is_atari:
        return {} if spaces.is_image else {"encoder": "mlp"}
    own = CUSTOM_ENVIRONMENT | _budget(profile, asked)
    own["normalize_rewards"] = "reward_scale" not in asked
    if len(spaces.part_sizes) > 1 and spaces.num_actions > MOST_JOINT_ACTIONS:
        own["action_heads"] = "parts"
    if encoder := _picture_encoder(profile):
        return own | CUSTOM_IMAGES | {"encoder": encoder}
    own |= CUSTOM_VECTORS
    for names, implied in IMPLIED:
        own |= implied if names & asked.keys() else {}
    if asked.get("algorithm", "q-learning") != "q-learning":
        return own | ON_POLICY | SHORT_WINDOWS
    return own | _policies(asked) | _windows(profile, own | asked)


def _budget(profile: Profile, asked: Values) -> Values:
    """The defaults that follow --total-steps."""
    pictures = _picture_encoder(profile)
    budget, usual = (FOR_IMAGES, CUSTOM_IMAGES) if pictures else (FOR_VECTORS, CUSTOM_VECTORS)
    return budget.settings((usual | asked)["total_steps"], profile.step_seconds)


def for_another_budget(saved: Values, profile: Profile, chosen: Values) -> Values:
    """The defaults for the chosen --total-steps, of those saved settings that followed the run's.

    So a short trial does not leave its haste to the long run that resumes it.
    """
    then, now = _budget(profile, saved), _budget(profile, chosen)
    return {name: value for name, value in now.items() if saved.get(name) == then[name]}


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


def _policies(asked: Values) -> Values:
    """The policies beside that of --gamma. None takes the place of what the user has named."""
    gamma = asked.get("gamma", Settings.gamma)
    return {
        "extra_gammas": tuple(short for short in SHORT_GAMMAS if short < gamma),
        "choose_gamma": "gamma" not in asked,
        "memoryless_head": not {"core", "core_size", "core_window"} & asked.keys(),
    }


def _windows(profile: Profile, chosen: Values) -> Values:
    """Whole episodes if random play has ended any, and long windows if not.

    A core that goes step by step gets short windows side by side.
    """
    parallel = set(cores.names(chosen["core"])) <= PARALLEL_CORES
    if chosen.get("window_start", "episode" if parallel else "stored") != "episode":
        return SHORT_WINDOWS
    longest = max(SHORTEST_TRACE, *profile.lengths) if profile.lengths else ENDLESS_TRACE
    return {"window_start": "episode", "trace_length": 1 << (longest - 1).bit_length()}
