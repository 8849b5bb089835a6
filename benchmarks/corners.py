"""Times the corners of the product, by command and through Python. Run nothing else meanwhile.

usage: .venv/bin/python benchmarks/corners.py [presets|shapes|runs|PRESET…]
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np

import drqn
from drqn import presets
from drqn.common.config.rules import flag
from drqn.common.config.settings import Settings
from drqn.runs.config import read_config

SECONDS = 6
HERE = str(Path(__file__).resolve().parent)
FOLDERS = (f"run-{number}" for number in count())


class Drift(gymnasium.Env):
    """As cheap as an environment gets, with episodes of any length."""

    observation_space = gymnasium.spaces.Box(-1, 1, (8,))
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.views = 0, self.np_random.random((64, 8), np.float32)
        return self.views[0], {}

    def step(self, action):
        self.t += 1
        return (
            self.views[self.t % 64],
            float(action == self.t % 4),
            self.t == self.length,
            False,
            {},
        )


def drift(length, **settings):
    return {"env": "corners:Drift", "env_dir": HERE, "env_kwargs": {"length": length}} | settings


SHAPES = {
    "CartPole-v1": {"env": "CartPole-v1"},
    "3-step episodes": drift(3),
    "20,000-step episodes": drift(20_000, num_envs=4),
    "windows of 8": drift(1000, trace_length=8),
    "windows of 400": drift(1000, trace_length=400),
    "gridworld at ratio 4": {"preset": "gridworld", "replay_ratio": 4},
}


def timed(*arguments):
    began = time.time()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.time() - began


def by_command(preset=None, **settings):
    words = [preset] if preset else []
    for name, value in settings.items():
        text = json.dumps(value) if isinstance(value, dict) else value
        words += [flag(name)] if value is True else [flag(name), text]
    return timed("-m", "drqn", "train", *words)


def by_python(**settings):
    return timed("-c", f"import drqn; drqn.train(**{settings!r})")


def train(interface, run_dir=None, **settings):
    """Seconds to the first step and in all, and steps/s once it learns."""
    run_dir, began = run_dir or next(FOLDERS), time.time()
    seconds = interface(**{"max_time": SECONDS} | settings, run_dir=run_dir, eval_episodes=0)
    summary = json.loads(Path(run_dir, "summary.json").read_text())
    first = Path(run_dir, "config.toml").stat().st_mtime - began  # written as the actors set off
    # Actors run ahead of the learner by a fixed lead, which would flatter a short run.
    asked = saved(run_dir).get("replay_ratio")
    share = min(1, (summary["replay_ratio"] or 0) / asked) if asked else 1
    return first, seconds, (summary["steps_per_second"] or 0) * share


def saved(run_dir):
    return read_config(Path(run_dir, "config.toml")).settings


def time_preset(name):
    settings = Settings(**presets.load_preset(name)).in_effect()
    early = {} if settings.on_policy else {"learning_starts": 0}
    if settings.shaping != "none":  # it learns only from whole games
        early |= {"num_envs": 1}
    slow = settings.encoder == "resnet18" or settings.trace_length > 50
    first, _, speed = train(by_command, preset=name, max_time=SECONDS * (1 + 2 * slow), **early)
    print(f"| `{name}` | {first:.1f} | {speed:,.0f} |", flush=True)


def time_shapes():
    for name, settings in SHAPES.items():
        results = [train(interface, **settings) for interface in (by_command, by_python)]
        cells = (f"{speed:,.0f} steps/s, first after {first:.1f} s" for first, _, speed in results)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def time_runs():
    def report(name, *seconds):
        print(f"| {name} | {' | '.join(f'{s:.1f} s' for s in seconds)} |", flush=True)

    pong = {"preset": "pong", "learning_starts": 0, "save_replay": True}
    folders = {by_command: "first", by_python: "second"}
    for verb in ("new", "resumed"):
        results = [train(interface, folder, **pong) for interface, folder in folders.items()]
        report(f"first step of a {verb} `pong`", *(first for first, _, _ in results))
        report("saving and exiting", *(whole - first - SECONDS for first, whole, _ in results))
    train(by_command, "grid", preset="gridworld", log_interval=200)
    for run, episodes in (("first", 30), ("grid", 10_000)):
        command = timed("-m", "drqn", "eval", run, "--episodes", episodes)
        python = timed("-c", f"import drqn; drqn.evaluate({run!r}, {episodes})")
        steps = sum(drqn.evaluate(run, episodes).lengths)
        report(f"evaluating {episodes:,} of {saved(run)['env']}, {steps:,} steps", command, python)
    rows = Path("grid/metrics.jsonl").read_text().splitlines()
    for seed in range(100):
        Path(copy := f"study/{seed}").mkdir(parents=True)
        shutil.copy("grid/config.toml", copy)
        stretched = (
            json.loads(rows[i * len(rows) // 1000]) | {"env_steps": i} for i in range(1000)
        )
        Path(copy, "metrics.jsonl").write_text("\n".join(map(json.dumps, stretched)))
    report("plotting 100 runs of 1,000 rows", timed("-m", "drqn", "plot", "study"))


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        for part in sys.argv[1:] or ["presets", "shapes", "runs"]:
            if part in ("shapes", "runs"):
                time_shapes() if part == "shapes" else time_runs()
            else:
                for preset in presets.FILES if part == "presets" else [part]:
                    time_preset(preset)
