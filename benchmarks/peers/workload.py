"""The work that every peer is given, and the stopwatch.

Flickering Pong on ALE's vector environment, an LSTM of 512 units, double Q-learning on 32 windows
of 20 steps, and an update every 160 steps, which is a replay ratio of 4.
"""

import argparse
import json
import time

import numpy as np
import torch
from ale_py.vector_env import AtariVectorEnv
from torch import nn

from drqn.common.networks.encoders.trunk import Trunk

ENVS, ACTIONS, WIDTH, BATCH, TRACE, UPDATE_EVERY = 64, 6, 512, 32, 20, 160
CAPACITY, EPSILON, LEARNING_RATE, FILL_STEPS, WARM_SECONDS = 100_000, 0.1, 1e-4, 5_000, 3

parser = argparse.ArgumentParser()
parser.add_argument("encoder", choices=["nature", "resnet18"])
parser.add_argument("bf16", choices=["none", "encoder", "all"], help="what runs under autocast")
parser.add_argument("seconds", type=float)
OPTIONS = parser.parse_args()


def autocast(enabled):
    return torch.autocast("cpu", torch.bfloat16, enabled=enabled)


def lstm_in_bf16(lstm, *inputs, plain=nn.LSTM.forward):
    """Each peer builds and calls its LSTM itself, and expects fp32 from it."""
    with autocast(True):
        outputs, state = plain(lstm, *inputs)
    return outputs.float(), tuple(part.float() for part in state)


if OPTIONS.bf16 == "all":
    nn.LSTM.forward = lstm_in_bf16


class FlickeringPong(AtariVectorEnv):
    def __init__(self, autoreset_mode):
        super().__init__("pong", ENVS, stack_num=1, autoreset_mode=autoreset_mode)
        self._rng = np.random.default_rng(0)

    def reset(self, **options):
        return self._flicker(super().reset(**options)[0]), {}

    def step(self, actions):
        obs, *results, _ = super().step(np.asarray(actions))
        return self._flicker(obs), *results, {}

    def _flicker(self, obs):
        obs[self._rng.random(ENVS) < 0.5] = 0
        return obs


def frozen_resnet():
    """Through its second stage, with BatchNorm folded, as in drqn."""
    return Trunk(channels=1, layers=2).requires_grad_(False), 128 * 11 * 11


def nature_cnn():
    convolutions = nn.Conv2d(1, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)
    return nn.Sequential(*(layer for c in convolutions for layer in (c, nn.ReLU(True)))), 3136


class Encoder(nn.Module):
    """uint8 [..., 1, 84, 84] -> [..., WIDTH]."""

    idle = False  # while replay is filled, which is not timed

    def __init__(self):
        super().__init__()
        trunk, size = nature_cnn() if OPTIONS.encoder == "nature" else frozen_resnet()
        self.trunk = trunk.to(memory_format=torch.channels_last)
        self.projection = nn.Linear(size, WIDTH)

    def forward(self, obs):
        if Encoder.idle:
            return torch.zeros(*obs.shape[:-3], WIDTH)
        with autocast(OPTIONS.bf16 != "none"):
            features = self.trunk(obs.reshape(-1, 1, 84, 84) / 255).permute(0, 2, 3, 1).flatten(1)
            return self.projection(features).relu().float().reshape(*obs.shape[:-3], WIDTH)


def measure(collect, train, counts, ready=lambda: True):
    """`counts` gives the steps played and the steps in a loss so far. Prints the rates as JSON."""

    def train_for(seconds):
        before, began = np.array(counts()), time.perf_counter()
        while time.perf_counter() - began < seconds:
            train()
        return *(counts() - before), time.perf_counter() - began

    Encoder.idle = True
    while counts()[0] < FILL_STEPS or not ready():
        collect()
    Encoder.idle = False
    train_for(WARM_SECONDS)
    steps, trained, seconds = train_for(OPTIONS.seconds)
    print(json.dumps({"steps_per_second": steps / seconds, "replay_ratio": trained / steps}))
