"""The learner must see what the actor saw."""

import numpy as np
import pytest
import torch
from rig import RESNET, observations
from taped_graphs import taped_graphs

from drqn.actors.agent import Agent
from drqn.actors.environments.flicker import FlickeringEnv
from drqn.common.networks.build import restored_network
from drqn.common.networks.encoders.trunk import Trunk
from drqn.common.registry import CORES
from drqn.common.types import NO_ACTION
from drqn.distributed.runner import step_if_ready
from drqn.learner.unroll import frozen_features, unroll

STACK = "lru+phases+taken,attention(cache=6)"
IMAGES = {"env": "toy_envs:Noise-v0", "num_envs": 4, "burn_in": 3}
POOLED = {"encoder": "resnet18", "resnet_layers": 1, "resnet_pool": True}
ROUNDED = {"encoder": "resnet18", "resnet_int8": True, "resnet_channels": 8}


@pytest.fixture
def acted(monkeypatch):
    """The actors' Q-values, by the unique reward of the step that they chose."""
    seen, latest = {}, []
    q_values, step = Agent.q_values, FlickeringEnv.step

    def spy_on_agent(agent, inputs):
        latest[:] = q_values(agent, inputs)
        return latest

    def spy_on_envs(envs, actions):
        finished = step(envs, actions)
        rewards = envs.inputs.prev_reward.copy()
        if finished:
            rewards[finished.envs] = finished.final.prev_reward
        if latest:
            seen.update(zip(rewards.tolist(), latest[0], strict=True))
        return finished

    monkeypatch.setattr(Agent, "q_values", spy_on_agent)
    monkeypatch.setattr(FlickeringEnv, "step", spy_on_envs)
    return seen


@pytest.mark.parametrize(
    "changes",
    [
        {"num_envs": 1, "burn_in": 0},
        {"num_envs": 1, "burn_in": 3},
        {"num_envs": 4, "burn_in": 11},
        *({"num_envs": 4, "burn_in": 3, "core": core} for core in CORES),
        *({"window_start": start, "core": STACK} for start in ("stored", "carried", "episode")),
        *({"window_start": "episode", "core": core, "batch_steps": 40} for core in CORES),
        {"window_start": "episode", "core": STACK, "trace_length": 64, "frame_stack": 3},
        {"window_start": "episode", "core": STACK, "frame_stack": 12, "extra_gammas": (0.5,)},
        {"window_start": "zero", "core": STACK, "trace_length": 1, "env_kwargs": {"lengths": [1]}},
        {"num_envs": 1, "window_start": "carried", "trace_length": 5},
        {"num_envs": 4, "window_start": "carried"},
        {"num_envs": 4, "window_start": "zero", "core": "none"},
        {"num_envs": 4, "burn_in": 3, "hidden_size": 512},
        {"num_envs": 4, "burn_in": 3, "frame_stack": 12},
        {"num_envs": 4, "window_start": "zero", "core": "none", "frame_stack": 4},
        {"num_envs": 4, "window_start": "carried", "frame_stack": 3, "head": "plain"},
        {"num_envs": 4, "window_start": "carried", "core_window": 3},
        {"num_envs": 4, "burn_in": 3, "core_window": 11, "core": "gru"},
        {"num_envs": 4, "window_start": "carried", "core": "qmdp", "planner": "fib"},
        {**IMAGES, "encoder": "nature", "frame_stack": 4},
        {**IMAGES, **POOLED, "frame_stack": 2, "fine_tune": True},
        {**IMAGES, **POOLED, "store_features": True, "core_window": 3},
        {**IMAGES, "encoder": "nature"},
        {**IMAGES, "encoder": "resnet18"},
        {**IMAGES, **ROUNDED, "precision": "auto"},
        {**IMAGES, **ROUNDED, "store_features": True, "frame_stack": 2},
        {**IMAGES, "encoder": "resnet18", **RESNET},
        {**IMAGES, "encoder": "resnet18", **RESNET, "store_features": True, "precision": "auto"},
        {**IMAGES, "encoder": "nature", "precision": "auto"},
    ],
    ids=str,
)
def test_the_learners_unroll_gives_the_actors_q_values(make_rig, acted, changes):
    rig = make_rig(**{"env_kwargs": {"lengths": [3, 50, 16]}, "flicker": 0.5} | changes)
    rig.play(2)
    network, settings = rig.network, rig.settings
    carries = settings.window_start == "carried"
    carried = torch.zeros(settings.batch_size, network.core.state_size) if carries else None
    tolerance = 2e-3 if network.dtype == torch.float32 else 0.1  # states are stored in fp16
    continued = 0
    for _ in range(12):
        batch = rig.batch()
        q = (
            unroll(network, batch, frozen_features(network, batch), carried)
            .action_values[:-1, :: network.head.columns][batch.valid]
            .detach()
        )
        expected = np.array([acted[r] for r in batch.trace.prev_reward[1:][batch.valid].tolist()])
        assert np.abs(q.numpy() - expected).max() < tolerance < expected.std() / 3
        continued += batch.continues.sum()
    assert bool(continued) == carries


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("auto", 0.1)])
def test_a_learner_on_a_gpu_gives_the_actors_q_values(make_rig, acted, precision, tolerance):
    """It computes the trunk from frames, in floats, while the actors compute it in bytes."""
    resnet = {"encoder": "resnet18", "precision": precision} | RESNET
    rig = make_rig(env_kwargs={"lengths": [3, 50, 16]}, flicker=0.5, **IMAGES, **resnet)
    rig.play()
    batch = rig.batch()
    with taped_graphs():
        network = restored_network(rig.network.spaces, rig.settings, rig.network.state_dict())
        q = (
            unroll(network, batch, frozen_features(network, batch), None)
            .action_values[:-1][batch.valid]
            .detach()
        )
    expected = np.array([acted[r] for r in batch.trace.prev_reward[1:][batch.valid].tolist()])
    assert np.abs(q.numpy() - expected).max() < tolerance < expected.std() / 3


def test_a_zero_state_window_begins_anywhere_with_no_memory(make_rig):
    rig = make_rig(env_kwargs={"lengths": [40]}, window_start="zero", batch_size=64)
    rig.play(2)
    batches = [rig.batch() for _ in range(20)]
    assert not any(batch.state.any() for batch in batches)
    starts = torch.cat([observations(batch.trace)[0, :, 2] for batch in batches])
    assert set(starts.tolist()) == set(range(40))


def test_each_row_holds_the_action_and_reward_that_led_to_it(make_rig, monkeypatch):
    actions = iter([2, 0] * 1000)
    monkeypatch.setattr(
        "drqn.actors.exploration.epsilon_greedy", lambda *_: np.array([next(actions)])
    )
    rig = make_rig(env_kwargs={"lengths": [2], "rewards": [10, 20]}, num_envs=1)
    rig.play()
    trace = rig.batch().trace
    assert trace.prev_action[:, 0].tolist() == [NO_ACTION, 2, 0]
    assert trace.prev_reward[:, 0].tolist() == [0, 10, 20]
    assert observations(trace)[:, 0, 2].tolist() == [0, 1, 2]


def test_a_stack_is_the_latest_frames_of_its_episode_with_blanks_before_them(make_rig):
    changes = {"window_start": "zero", "frame_stack": 4, "trace_length": 1, "batch_size": 300}
    rig = make_rig(env_kwargs={"lengths": [40]}, **changes)
    rig.play(2)
    stacks = observations(rig.batch().trace)[:4].transpose(0, 1).tolist()
    assert {stack[-1][2] for stack in stacks} >= {0, 1, 2, 32, 33, 34}  # 32 begins a chunk
    for stack in stacks:
        copy, episode, t = stack[-1]
        assert stack == [[copy, episode, t - k] if k <= t else [0, 0, 0] for k in (3, 2, 1, 0)]


def test_stacking_stores_no_frame_twice(make_rig):
    single, stacked = (make_rig(env="toy_envs:Noise-v0", frame_stack=k) for k in (1, 10))
    for rig in (single, stacked):
        rig.play()
    assert stacked.server.report().stored_bytes == single.server.report().stored_bytes


def test_with_stored_features_the_trunk_sees_each_frame_once_and_only_in_the_actor(
    make_rig, monkeypatch
):
    rig = make_rig(
        **IMAGES | POOLED, env_kwargs={"lengths": [16]}, store_features=True, core_window=16
    )
    learner, seen, forward = rig.learner(), [], Trunk.forward
    monkeypatch.setattr(Trunk, "forward", lambda trunk, x: seen.append(len(x)) or forward(trunk, x))
    rig.play()
    for _ in range(3):
        step_if_ready(learner)
    assert learner.report().updates > 0
    assert sum(seen) == 256 + 256 // 16  # the steps, and the final observations
