"""PFRL's recurrent double DQN on the shared workload."""

import numpy as np
import pfrl
import torch
import workload as work
from torch import nn

network = pfrl.nn.RecurrentSequential(
    work.Encoder(),
    nn.LSTM(work.WIDTH, work.WIDTH),
    nn.Linear(work.WIDTH, work.ACTIONS),
    pfrl.q_functions.DiscreteActionValueHead(),
)
trained = [weight for weight in network.parameters() if weight.requires_grad]
agent = pfrl.agents.DoubleDQN(
    network,
    torch.optim.Adam(trained, work.LEARNING_RATE, fused=True),
    pfrl.replay_buffers.EpisodicReplayBuffer(work.CAPACITY),
    gamma=0.99,
    explorer=pfrl.explorers.ConstantEpsilonGreedy(
        work.EPSILON, lambda: np.random.randint(work.ACTIONS)
    ),
    replay_start_size=work.BATCH,
    minibatch_size=work.BATCH,
    update_interval=work.UPDATE_EVERY,
    target_update_interval=100 * work.UPDATE_EVERY,
    recurrent=True,
    episodic_update_len=work.TRACE,
)
envs = work.FlickeringPong("SameStep")
obs, _ = envs.reset()


def play(learns):
    """Whole updates' worth of steps."""
    global obs
    agent.replay_updater.replay_start_size = work.BATCH if learns else np.inf
    for _ in range(np.lcm(work.ENVS, work.UPDATE_EVERY) // work.ENVS):
        obs, reward, terminated, truncated, _ = envs.step(agent.batch_act(obs))
        agent.batch_observe(obs, reward, terminated, truncated)


work.measure(
    collect=lambda: play(learns=False),
    train=lambda: play(learns=True),
    counts=lambda: (agent.t, agent.optim_t * work.BATCH * work.TRACE),
    ready=lambda: agent.replay_buffer.n_episodes >= work.BATCH,  # it learns from whole episodes
)
