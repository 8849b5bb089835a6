"""Trains, resumes and evaluates presets through Ray and Redis.

Networks and batches keep their size. Runs are short, with few environments, and learn at once.

usage: .venv/bin/python benchmarks/presets.py [PRESET…]
"""

import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

import drqn
from drqn import presets
from drqn.common.config.settings import Settings


def steps_to_learn(settings):
    """Enough for replay to hold a window, and for an update or two."""
    window = settings.burn_in + settings.trace_length + 2 * settings.chunk_length
    if settings.shaping != "none":
        return 1_200  # it learns only from whole games, so it plays one at a time
    return settings.num_envs * window + 512


def check(name):
    settings = Settings(**presets.load_preset(name)).in_effect()
    limits = {"num_actors": 1, "eval_episodes": 1, "eval_max_steps": 100}
    if not settings.on_policy:
        limits |= {"learning_starts": 0, "num_envs": 1 if settings.shaping != "none" else 2}
        settings = Settings(**presets.load_preset(name) | limits).in_effect()
    steps = steps_to_learn(settings)
    first = drqn.train(name, total_steps=steps, **limits)
    second = drqn.train(name, total_steps=first.env_steps + steps, **limits)
    assert second.run_dir == first.run_dir, name
    assert second.updates > first.updates > 0, name
    assert second.eval_return_mean is not None, name
    print(f"ok {name}: {first.updates} updates, then {second.updates}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        for preset in sys.argv[1:] or presets.FILES:
            check(preset)
