"""RLlib's DQN with an LSTM on the shared workload. compare.py runs it without a network."""

import os
import socket
from collections import Counter
from dataclasses import dataclass

import ray
import torch
import workload as work
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_catalog import DQNCatalog
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core.models.base import ENCODER_OUT
from ray.rllib.core.models.configs import ModelConfig
from ray.rllib.core.models.torch.base import TorchModel
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.tune import register_env

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise SystemExit("Ray would contact outside addresses; run this through compare.py.")

UPDATES_IN_ROUND = 4
ROWS = work.BATCH * (work.TRACE + 1)  # as RLlib's replay counts a batch

steps = Counter()


class Tokenizer(TorchModel):
    """RLlib's own CNN has no dense layer before the LSTM."""

    def __init__(self, config):
        super().__init__(config)
        self.encoder = work.Encoder()

    def _forward(self, inputs, **options):
        return {ENCODER_OUT: self.encoder(inputs["obs"])}


@dataclass
class TokenizerConfig(ModelConfig):
    output_dims = (work.WIDTH,)

    def build(self, framework):
        return Tokenizer(self)


class Catalog(DQNCatalog):
    @classmethod
    def get_tokenizer_config(cls, observation_space, model_config_dict, **options):
        return TokenizerConfig(input_dims=observation_space.shape)


class Module(DefaultDQNTorchRLModule):
    def _forward_exploration(self, batch, t):
        """RLlib's own ε-greedy fails on a recurrent module with several environments."""
        outputs = self._forward_inference(batch)
        greedy = outputs["actions"]
        explores = torch.rand(greedy.shape) < work.EPSILON
        outputs["actions"] = torch.where(explores, torch.randint_like(greedy, work.ACTIONS), greedy)
        return outputs


class CountingLearner(DQNTorchLearner):
    def compute_loss_for_module(self, *, batch, **options):
        steps["trained"] += int(batch["loss_mask"].sum())
        return super().compute_loss_for_module(batch=batch, **options)


config = (
    DQNConfig()
    .environment("pong", disable_env_checking=True)
    .env_runners(
        num_env_runners=0,
        num_envs_per_env_runner=work.ENVS,
        gym_env_vectorize_mode="vector_entry_point",
        rollout_fragment_length=UPDATES_IN_ROUND * work.UPDATE_EVERY // work.ENVS,
    )
    .learners(learner_class=CountingLearner)
    .training(
        lr=work.LEARNING_RATE,
        gamma=0.99,
        train_batch_size_per_learner=ROWS,
        training_intensity=ROWS / work.UPDATE_EVERY,
        n_step=1,
        double_q=True,
        dueling=False,
        epsilon=work.EPSILON,
        burn_in_len=0,
        grad_clip=None,
        target_network_update_freq=100 * work.UPDATE_EVERY,
        num_steps_sampled_before_learning_starts=0,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": work.CAPACITY},
    )
    .rl_module(
        rl_module_spec=RLModuleSpec(module_class=Module, catalog_class=Catalog),
        model_config=DefaultModelConfig(
            use_lstm=True, lstm_cell_size=work.WIDTH, max_seq_len=work.TRACE, head_fcnet_hiddens=[]
        ),
    )
    .reporting(min_time_s_per_iteration=1, min_sample_timesteps_per_iteration=0)
)
ray.init(include_dashboard=False, object_store_memory=200_000_000)
try:
    register_env("pong", lambda _: work.FlickeringPong("NextStep"))
    algorithm = config.build_algo()
    torch.set_num_threads(os.cpu_count())
    replay = algorithm.local_replay_buffer
    work.measure(
        collect=lambda: replay.add(algorithm.env_runner.sample()),
        train=algorithm.train,
        counts=lambda: (replay.get_added_timesteps(), steps["trained"]),
    )
finally:
    ray.shutdown()
