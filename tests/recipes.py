"""What a learner on a GPU may be asked to train: every preset, and the parts that none has."""

from drqn import presets
from drqn.common.config.settings import Settings
from drqn.presets.defaults import CUSTOM_ENVIRONMENT, CUSTOM_VECTORS

PONG = presets.load_preset("pong")
VECTOR = CUSTOM_ENVIRONMENT | CUSTOM_VECTORS | {"env": "CartPole-v1", "sticky": None}
VECTOR |= {"normalize_rewards": True}
POLICIES = {"extra_gammas": (0.9, 0.0), "memoryless_head": True}
PACKED = VECTOR | POLICIES | {"window_start": "episode", "batch_steps": 12}
RECIPES = {name: presets.load_preset(name) for name in presets.FILES} | {
    "vector": VECTOR,
    "packed": PACKED,
    "packed attention": PACKED | {"core": "lru+phases,attention(cache=3)", "frame_stack": 2},
    "packed masks": PACKED | {"env": "toy_envs:Masked-v0", "action_masks": True},
    "action parts": VECTOR | POLICIES | {"env": "toy_envs:Sampled-v0", "action_heads": "parts"},
    "munchausen": VECTOR | {"loss": "munchausen"},
    "own core": VECTOR | {"core": "own_parts:Leaky"},
    "masked ppo": VECTOR | {"env": "toy_envs:Masked-v0", "algorithm": "ppo", "action_masks": True},
    "informed bound": VECTOR | {"algorithm": "ppo", "core": "qmdp", "planner": "fib"},
    "own encoder": PONG | {"encoder": "own_parts:Projected"},
    "stored maps": PONG | {"store_features": True},
    "stacked maps": PONG | {"frame_stack": 2},
    "float trunk": PONG | {"resnet_int8": False},
    "fine-tuned": PONG | {"fine_tune": True},
    "conv": PONG | {"encoder": "conv"},
}


def recipe(name, **changes):
    return Settings(**RECIPES[name] | changes).in_effect()
