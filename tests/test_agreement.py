"""The learner must see what the actor saw."""

import numpy as np
import pytest
import torch
from rig import observations

from drqn.actors.agent import Agent
from drqn.actors.environments.arena import Arena
from drqn.common.records import NO_ACTION
from drqn.learner.unroll import prepare, unroll

IMAGES = {"env": "toy_envs:Noise-v0", "envs_per_actor": 4, "burn_in": 3}


@pytest.fixture
def acted(monkeypatch):
    """The actors' Q-values, by the unique reward of the step that they chose."""
    seen, latest = {}, []
    q_values, step = Agent.q_values, Arena.step

    def spy_on_agent(agent, percepts):
        latest[:] = q_values(agent, percepts)
        return latest

    def spy_on_arena(arena, actions):
        endings = step(arena, actions)
        rewards = arena.percepts.prev_reward.copy()
        if endings:
            rewards[endings.envs] = endings.final.prev_reward
        if latest:
            seen.update(zip(rewards.tolist(), latest[0], strict=True))
        return endings

    monkeypatch.setattr(Agent, "q_values", spy_on_agent)
    monkeypatch.setattr(Arena, "step", spy_on_arena)
    return seen


@pytest.mark.parametrize(
    "changes",
    [
        {"envs_per_actor": 1, "burn_in": 0},
        {"envs_per_actor": 1, "burn_in": 3},
        {"envs_per_actor": 4, "burn_in": 11},
        {"envs_per_actor": 4, "burn_in": 3, "core": "gru"},
        {"envs_per_actor": 1, "window_start": "carried", "trace_length": 5},
        {"envs_per_actor": 4, "window_start": "carried"},
        {"envs_per_actor": 4, "window_start": "zero", "core": "none"},
        {"envs_per_actor": 4, "burn_in": 3, "hidden_size": 512},
        {**IMAGES, "encoder": "nature"},
        {**IMAGES, "encoder": "resnet18"},
        {**IMAGES, "encoder": "nature", "precision": "auto"},
    ],
    ids=str,
)
def test_the_learners_unroll_gives_the_actors_q_values(make_rig, acted, changes):
    rig = make_rig(env_kwargs={"lengths": [3, 50, 16]}, flicker=0.5, **changes)
    rig.play(2)
    network, settings = rig.network, rig.settings
    carries = settings.window_start == "carried"
    carried = torch.zeros(settings.batch_size, network.core.state_size) if carries else None
    tolerance = 2e-3 if network.dtype == torch.float32 else 0.1  # states are stored in fp16
    continued = 0
    for _ in range(12):
        batch = rig.batch()
        q = unroll(network, batch, prepare(network, batch), carried)[:-1][batch.valid].detach()
        expected = np.array([acted[r] for r in batch.trace.prev_reward[1:][batch.valid].tolist()])
        assert np.abs(q.numpy() - expected).max() < tolerance < expected.std() / 3
        continued += batch.continues.sum()
    assert bool(continued) == carries


def test_a_zero_state_window_begins_anywhere_with_no_memory(make_rig):
    rig = make_rig(env_kwargs={"lengths": [40]}, window_start="zero", batch_size=64)
    rig.play(2)
    batches = [rig.batch() for _ in range(20)]
    assert not any(batch.state.any() for batch in batches)
    starts = torch.cat([observations(batch.trace)[0, :, 2] for batch in batches])
    assert set(starts.tolist()) == set(range(40))


def test_each_row_holds_the_action_and_reward_that_led_to_it(make_rig, monkeypatch):
    actions = iter([2, 0] * 1000)
    monkeypatch.setattr("drqn.actors.actor.epsilon_greedy", lambda *_: np.array([next(actions)]))
    rig = make_rig(env_kwargs={"lengths": [2], "rewards": [10, 20]}, envs_per_actor=1)
    rig.play()
    trace = rig.batch().trace
    assert trace.prev_action[:, 0].tolist() == [NO_ACTION, 2, 0]
    assert trace.prev_reward[:, 0].tolist() == [0, 10, 20]
    assert observations(trace)[:, 0, 2].tolist() == [0, 1, 2]
