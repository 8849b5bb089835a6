import math

import numpy as np
import pytest
import torch
from rig import small
from runner import last_row

import drqn
from drqn.common.networks.heads.base import HeadOutput
from drqn.common.registry import load_part
from drqn.common.types import Spaces
from drqn.distributed.runner import step_if_ready
from drqn.learner.losses.policy_gradient import PpoLoss
from drqn.learner.unroll import frozen_features, unroll


def test_ppo_stops_paying_beyond_the_clip_but_never_stops_charging():
    ratio, advantage = torch.tensor([1.5, 0.5, 1.5, 0.5, 1.1]), torch.tensor([2, 2, -2, -2, 2])
    gain = PpoLoss(small(algorithm="ppo"), None, None).gain(ratio, advantage)
    assert gain.tolist() == pytest.approx([2.4, 1, -3, -1.6, 2.2])


@pytest.fixture
def two_steps(make_rig):
    """Action 0 earned 3 and then action 1 earned 1, each chosen with probability 1/3."""
    kwargs = {"lengths": [2], "rewards": [3, 1]}
    rig = make_rig(env_kwargs=kwargs, algorithm="policy-gradient", batch_size=1)
    rig.play()
    batch = rig.batch()
    trace = batch.trace._replace(prev_action=torch.tensor([[-1], [0], [1]]))
    return batch._replace(trace=trace, extras={"log_prob": torch.full((2, 1), -math.log(3))})


def loss_and_gradient(batch, baseline, **changes):
    outputs = torch.zeros(3, 1, 4)
    outputs[:, 0, 3] = torch.tensor(baseline)
    plain = {"gamma": 1.0, "td_lambda": 1.0, "rewards": "raw", "entropy_bonus": 0.0}
    settings = small(**plain | changes)
    online = HeadOutput(outputs.requires_grad_()[..., :3], {"baseline": outputs[..., 3]})
    head = load_part(settings.parts.head)(Spaces((1,), 3), settings, 1)
    loss = load_part(settings.parts.loss)(settings, head, None)(online, None, batch)
    loss.loss.backward()
    return loss, outputs.grad[:2, 0].numpy()


@pytest.mark.parametrize("algorithm", ["policy-gradient", "ppo"])
def test_the_gradient_is_the_advantage_times_that_of_the_log_probability(two_steps, algorithm):
    # Returns 4 and 1, less the baselines, are −0.5 and 0.5: standardised, −1 and 1.
    loss, gradient = loss_and_gradient(two_steps, [4.5, 0.5, 99], algorithm=algorithm)
    assert loss.metrics["td_loss"] == 0.125
    expected = [[1 / 3, -1 / 6, -1 / 6, 0.25], [1 / 6, -1 / 3, 1 / 6, -0.25]]
    assert gradient == pytest.approx(np.array(expected), abs=1e-6)


def test_ppo_leaves_alone_an_action_that_has_already_gained_enough(two_steps):
    older = two_steps._replace(extras={"log_prob": torch.tensor([[1 / 3], [1 / 6]]).log()})
    _, clipped = loss_and_gradient(older, [4.5, 0.5, 0], algorithm="ppo")
    _, plain = loss_and_gradient(older, [4.5, 0.5, 0], algorithm="policy-gradient")
    assert not clipped[1, :3].any()
    assert plain[1, :3] == pytest.approx([1 / 3, -2 / 3, 1 / 3])


def test_the_entropy_bonus_by_hand(two_steps):
    loss, _ = loss_and_gradient(two_steps, [4.5, 0.5, 0], algorithm="ppo", entropy_bonus=0.5)
    assert loss.metrics["entropy"].item() == pytest.approx(math.log(3))
    assert loss.loss.item() == pytest.approx(0.125 - 0.5 * math.log(3))


@pytest.mark.parametrize("core", ["gru", "qmdp"])
def test_the_learner_finds_the_probabilities_that_the_actor_sampled_with(make_rig, core):
    rig = make_rig(env_kwargs={"lengths": [3, 50]}, algorithm="ppo", core=core, trace_length=32)
    for _ in range(6):
        rig.play()
        batch = rig.batch()
        logits = unroll(
            rig.network, batch, frozen_features(rig.network, batch), None
        ).action_values[:-1]
        actions = batch.actions[..., None]
        found = logits.log_softmax(-1).gather(-1, actions)[..., 0][batch.valid].detach()
        assert (found - batch.extras["log_prob"][batch.valid]).abs().max() < 2e-3 < found.std() / 3


def test_actors_wait_for_a_slow_learner_and_go_on_with_its_newest_weights(make_rig):
    rig = make_rig(env_kwargs={"lengths": [100]}, algorithm="policy-gradient", trace_length=32)
    learner, (actor,) = rig.learner(), rig.actors
    for _ in range(8):
        rig.play(3)
        played = rig.server.report().progress.env_steps
        rig.play(3)
        assert rig.server.report().progress.env_steps == played
        while not actor.wait():
            step_if_ready(learner)
            step_if_ready(rig.server)
        assert actor.report().weights_version == learner.report().updates > 0
    report = rig.server.report()
    assert report.stored_steps < 600 < played / 3


def test_the_qmdp_core_learns_a_memory_task_by_policy_gradient():
    task = {"env": "toy_envs:Recall-v0", "env_kwargs": {"delay": 2}, "eval_episodes": 200}
    sizes = {"hidden_size": 32, "batch_size": 80, "learning_rate": 0.02, "total_steps": 48_000}
    result = drqn.train(**task, **sizes, algorithm="policy-gradient", core="qmdp", serial=True)
    assert result.eval_return_mean > 0.6  # without memory, 0.25
    assert result.replay_ratio == pytest.approx(1, rel=0.1)


def test_ppo_learns_a_memory_task_with_the_defaults():
    task = {"env": "toy_envs:Recall-v0", "env_kwargs": {"delay": 5}, "eval_episodes": 200}
    result = drqn.train(**task, algorithm="ppo", total_steps=24_000, serial=True)
    assert result.eval_return_mean > 0.9  # without memory, 0.25
    assert {"policy_loss", "entropy"} < set(last_row(result.run_dir))
