"""PFRL's recurrent double DQN on the comparison's workload. Prints its steps/s as JSON.

Flickering Pong on ALE's vector environment, the Nature CNN, an LSTM of 512 units, 32 windows of 20
steps, and an update every 160 steps, which is a replay ratio of 4.
"""

import json
import sys
import time

import numpy as np
import pfrl
import torch
from ale_py.vector_env import AtariVectorEnv
from torch import nn

ENVS, ACTIONS, BATCH, TRACE, UPDATE_EVERY = 64, 6, 32, 20, 160


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 32, 8, 4), nn.ReLU(True), nn.Conv2d(32, 64, 4, 2), nn.ReLU(True)),
            *(nn.Conv2d(64, 64, 3), nn.ReLU(True), nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()),
        ).to(memory_format=torch.channels_last)

    def forward(self, frames):
        return self.layers(frames.float() / 255)


def main(seconds):
    rng = np.random.default_rng(0)
    envs = AtariVectorEnv("pong", ENVS, stack_num=1, autoreset_mode="SameStep")
    network = pfrl.nn.RecurrentSequential(
        Encoder(),
        nn.LSTM(512, 512),
        nn.Linear(512, ACTIONS),
        pfrl.q_functions.DiscreteActionValueHead(),
    )
    agent = pfrl.agents.DoubleDQN(
        network,
        torch.optim.Adam(network.parameters(), 1e-4, fused=True),
        pfrl.replay_buffers.EpisodicReplayBuffer(100_000),
        gamma=0.99,
        explorer=pfrl.explorers.ConstantEpsilonGreedy(0.1, lambda: rng.integers(ACTIONS)),
        replay_start_size=BATCH,
        minibatch_size=BATCH,
        update_interval=UPDATE_EVERY,
        target_update_interval=100 * UPDATE_EVERY,
        recurrent=True,
        episodic_update_len=TRACE,
    )

    def step(obs):
        actions = np.asarray(agent.batch_act(obs))
        obs, reward, terminated, truncated, _ = envs.step(actions)
        obs[rng.random(ENVS) < 0.5] = 0
        agent.batch_observe(obs, reward, terminated, truncated)
        return obs

    obs, _ = envs.reset(seed=0)
    while agent.optim_t < 10:  # PFRL learns only once a batch of episodes has finished
        obs = step(obs)
    steps, updates, began = agent.t, agent.optim_t, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        obs = step(obs)
    steps, updates = agent.t - steps, agent.optim_t - updates
    ratio = updates * BATCH * TRACE / steps
    print(json.dumps({"steps_per_second": steps / elapsed, "replay_ratio": ratio}))


if __name__ == "__main__":
    main(float(sys.argv[1]))
