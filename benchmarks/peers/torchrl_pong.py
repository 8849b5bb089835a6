"""TorchRL's double DQN with its LSTMModule on the shared workload."""

from collections import Counter

import torch
import workload as work
from tensordict.nn import TensorDictModule, TensorDictSequential
from torch import nn
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, SliceSampler, TensorDictReplayBuffer
from torchrl.envs import GymWrapper, InitTracker, TransformedEnv
from torchrl.modules import EGreedyModule, LSTMModule, QValueModule
from torchrl.objectives import DQNLoss, HardUpdate

UPDATES_IN_ROUND = 4

envs = GymWrapper(work.FlickeringPong("SameStep"), categorical_action_encoding=True)
lstm = LSTMModule(work.WIDTH, work.WIDTH, in_key="embed", out_key="embed")
envs = TransformedEnv(envs, InitTracker()).append_transform(lstm.make_tensordict_primer())
network = TensorDictSequential(
    TensorDictModule(work.Encoder(), ["observation"], ["embed"]),
    lstm,
    TensorDictModule(nn.Linear(work.WIDTH, work.ACTIONS), ["embed"], ["action_value"]),
    QValueModule(action_space="categorical"),
)
explore = EGreedyModule(envs.action_spec, eps_init=work.EPSILON, eps_end=work.EPSILON)
loss = DQNLoss(network, action_space="categorical", delay_value=True, double_dqn=True)
loss.make_value_estimator(gamma=0.99)
target = HardUpdate(loss, value_network_update_interval=100)
trained = [weight for weight in loss.parameters() if weight.requires_grad]
optimizer = torch.optim.Adam(trained, work.LEARNING_RATE, fused=True)
replay = TensorDictReplayBuffer(
    storage=LazyTensorStorage(work.CAPACITY, ndim=2),
    batch_size=work.BATCH * work.TRACE,
    sampler=SliceSampler(slice_len=work.TRACE, end_key=("next", "done"), cache_values=True),
)
collector = Collector(
    envs,
    TensorDictSequential(network, explore),
    frames_per_batch=UPDATES_IN_ROUND * work.UPDATE_EVERY,
    total_frames=-1,
)
rounds, steps = iter(collector), Counter()


def collect():
    played = next(rounds)
    replay.extend(played.exclude("embed", "action_value", "chosen_action_value", "collector"))
    steps["played"] += played.numel()


def train():
    collect()
    for _ in range(UPDATES_IN_ROUND):
        batch = replay.sample().reshape(work.BATCH, work.TRACE)
        optimizer.zero_grad()
        loss(batch)["loss"].backward()
        optimizer.step()
        target.step()
        steps["trained"] += batch.numel()


work.measure(collect, train, lambda: (steps["played"], steps["trained"]))
collector.shutdown()
