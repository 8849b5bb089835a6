"""Box actions in bins, and a head for each part of an action."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import drqn
from drqn.actors.environments.actions import ActionWriter
from drqn.actors.environments.observations import read_spaces
from drqn.common.networks.actions import ActionParts
from drqn.common.types import NO_ACTION
from drqn.training.resolve import resolve

QUICK = {"serial": True, "hidden_size": 32, "eval_epsilon": 0, "run_dir": "run"}


def every_action(space, bins=None):
    seen = read_spaces(spaces.Discrete(2), space, bins)
    return ActionWriter(seen)(np.arange(seen.num_actions))


def test_bins_are_even_and_hold_the_bounds_and_the_middle():
    assert every_action(spaces.Box(-2, 4, (1,)))[:, 0].tolist() == [-2, -1, 0, 1, 2, 3, 4]
    assert every_action(spaces.Box(0, 1, ()), 3).tolist() == [0, 0.5, 1]
    assert every_action(spaces.Box(3, 5, (1,), np.int64))[:, 0].tolist() == [3, 4, 5]
    fixed = spaces.Box(np.float32([0, 9]), np.float32([1, 9]))
    assert every_action(fixed, 2).tolist() == [[0, 9], [1, 9]]


@given(
    low=st.floats(-1e6, 1e6),
    width=st.floats(1e-3, 1e6),
    bins=st.integers(2, 9),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_every_bin_lies_within_its_space(low, width, bins, dtype):
    space = spaces.Box(dtype(low), dtype(low + width), (2, 1), dtype)
    assert all(action in space for action in every_action(space, bins))


@given(sizes=st.lists(st.integers(1, 8), min_size=2, max_size=20), seed=st.integers(0, 99))
def test_the_network_and_the_environment_read_the_same_parts_in_an_action(sizes, seed):
    seen, parts = read_spaces(spaces.Discrete(2), spaces.MultiDiscrete(sizes)), ActionParts(sizes)
    actions = np.random.default_rng(seed).integers(seen.num_actions, size=5)
    choices = parts.split(torch.from_numpy(actions))
    assert choices.tolist() == ActionWriter(seen)(actions).tolist()
    assert parts.join(choices.flatten()).tolist() == actions.tolist()
    assert not parts.one_hot(torch.tensor([NO_ACTION])).any()


@pytest.mark.parametrize(
    ("size", "heads", "budget"),
    [
        (1, "joint", {"total_steps": 1500}),
        (22, "parts", {"total_steps": 5000, "replay_ratio": 4, "batch_steps": 64}),
    ],
    ids=["one", "many"],
)
def test_a_box_is_learned_and_its_policy_and_export_speak_in_its_numbers(size, heads, budget):
    task = {"env": "toy_envs:Aim-v0", "env_kwargs": {"size": size}}
    assert resolve(None, None, task).settings.action_heads == heads
    result = drqn.train(**task, **QUICK, **budget)
    assert result.eval_return_mean > -0.15  # random play gets −2.1
    env, policy = gymnasium.make(task["env"], size=size), drqn.load_policy("run")
    session, state = onnxruntime.InferenceSession(drqn.export("run")), None
    obs, previous = env.reset(seed=0)[0], np.array([NO_ACTION])
    state = np.zeros((1, session.get_inputs()[3].shape[1]), np.float32)
    for _ in range(4):
        feed = {"obs": policy.read(obs)[None], "prev_action": previous, "state": state}
        previous, _, state, actions = session.run(None, feed | {"prev_reward": np.zeros(1, "f")})
        action = policy.act(obs)
        assert actions.tolist() == [action.tolist()]
        obs, *_ = env.step(action)


def test_parts_of_different_sizes_only_ever_take_their_own_values():
    task = {"env": "toy_envs:Sampled-v0", "env_kwargs": {"observation": "scalar"}}
    more = {"action_heads": "parts", "hold_steps": 3, "total_steps": 1000, "replay_ratio": 4}
    assert drqn.train(**task, **QUICK | {"eval_epsilon": 0.5}, **more).updates


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"env_kwargs": {"size": 30}}, r"over 2\*\*62 combinations; lower --action-bins"),
        ({"env_kwargs": {"size": 9}, "algorithm": "ppo"}, "with --action-heads parts"),
        ({"env_kwargs": {"size": 1, "bound": 1e38}}, "no bounds to cut into bins"),
        ({"env": "CartPole-v1", "action_bins": 3}, "applies only to Box actions"),
    ],
)
def test_actions_that_cannot_be_used_are_refused(asked, said):
    with pytest.raises(drqn.DrqnError, match=said):
        drqn.train(**{"env": "toy_envs:Aim-v0"} | QUICK | asked)
