"""Targets of episodes that went all the way from an environment through Redis."""

import math
from statistics import NormalDist

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rig import small

import drqn
from drqn.common.networks.heads.base import HeadOutput
from drqn.common.networks.heads.hl_gauss import Histogram, HlGaussHead
from drqn.common.networks.units import RewardUnits
from drqn.common.networks.value_scale import rescale, true_values
from drqn.common.registry import Q_HEADS, Q_LOSSES, load_part
from drqn.common.types import Spaces
from drqn.learner.losses.q_learning import QLoss


def q_loss(rig, online, target, batch):
    loss = QLoss(rig.settings, rig.network.head, None)
    return loss(HeadOutput(online, {}), HeadOutput(target, {}), batch)


def first_target(rig, value, online=(0.0, 0.0, 0.0)):
    rig.play()
    batch = rig.batch()
    shape = (*batch.trace.prev_action.shape, 3)
    online, target = torch.tensor(online).expand(shape), torch.as_tensor(value).expand(shape)
    return QLoss(rig.settings, rig.network.head, None).targets(online, target, batch)[0, 0].item()


@pytest.mark.parametrize("returns", ["lambda", "n-step"])
@pytest.mark.parametrize(
    ("truncates", "time_limits", "expected"),
    [(True, "bootstrap", 6), (False, "bootstrap", 1), (True, "terminate", 1)],
)
def test_time_limit_bootstraps_from_the_final_observation(
    make_rig, returns, truncates, time_limits, expected
):
    kwargs = {"lengths": [1], "rewards": [1], "truncates": truncates}
    rig = make_rig(env_kwargs=kwargs, gamma=0.5, returns=returns, time_limits=time_limits)
    assert first_target(rig, 10.0) == expected


def test_n_step_return_shortens_at_a_time_limit(make_rig):
    kwargs = {"lengths": [2], "rewards": [1], "truncates": True}
    rig = make_rig(env_kwargs=kwargs, gamma=0.5, returns="n-step", n_step=5)
    assert first_target(rig, 8.0) == 3.5


def test_lambda_return_by_hand(make_rig):
    kwargs = {"lengths": [2], "rewards": [1], "truncates": True}
    rig = make_rig(env_kwargs=kwargs, gamma=0.5, td_lambda=0.5)
    assert first_target(rig, 8.0) == 1 + 0.5 * (0.5 * 8 + 0.5 * (1 + 0.5 * 8))


def test_loss_bootstraps_from_the_online_networks_choice(make_rig):
    rig = make_rig(env_kwargs={"lengths": [1], "rewards": [0], "truncates": True}, gamma=1.0)
    assert first_target(rig, (9.0, 3.0, 5.0), online=(1.0, 2.0, 0.0)) == 3


def test_without_double_q_the_loss_bootstraps_from_the_targets_own_maximum(make_rig):
    kwargs = {"lengths": [1], "rewards": [0], "truncates": True}
    rig = make_rig(env_kwargs=kwargs, gamma=1.0, double_q=False)
    assert first_target(rig, (9.0, 3.0, 5.0), online=(1.0, 2.0, 0.0)) == 9


def test_advantage_learning_lowers_a_target_by_a_share_of_its_actions_gap(make_rig):
    kwargs = {"lengths": [1], "rewards": [1]}
    rig = make_rig(env_kwargs=kwargs, advantage_learning=0.5, batch_size=64)
    rig.play()
    batch = rig.batch()
    q = torch.tensor([2.0, 1.8, -5.0]).expand(2, 64, 3)
    targets = QLoss(rig.settings, rig.network.head, None).targets(-q, q, batch)[0]
    by_action = dict(zip(batch.trace.prev_action[1].tolist(), targets.tolist(), strict=True))
    assert by_action == pytest.approx({0: 1, 1: 1 - 0.5 * 0.2, 2: 1 - 0.5 * 0.3})


def test_rewards_are_clipped_or_else_rescaled_with_the_values(make_rig):
    kwargs = {"lengths": [1], "rewards": [11], "truncates": True}
    assert first_target(make_rig(env_kwargs=kwargs, gamma=0.5), 8.0) == 1 + 4
    assert first_target(make_rig(env_kwargs=kwargs, gamma=0.5, rewards="raw"), 8.0) == 11 + 4
    rig = make_rig(env_kwargs=kwargs, gamma=0.5, rewards="rescaled")
    assert first_target(rig, rescale(torch.tensor(8.0))) == pytest.approx(3.015)  # h(11 + 4)


def test_loss_is_the_weighted_huber_mean_over_real_steps(make_rig):
    rig = make_rig(env_kwargs={"lengths": [3], "rewards": [1]}, gamma=0.0, batch_size=2)
    rig.play()
    batch = rig.batch()._replace(weight=torch.tensor([1.0, 0.5]))
    q = torch.tensor([4.0, 1.5])[None, :, None].expand(len(batch.trace.prev_action), 2, 3)
    loss = q_loss(rig, q, q, batch)
    assert loss.loss.item() == pytest.approx((2.5 + 0.5 * 0.125) / 2)
    assert loss.priorities.tolist() == pytest.approx([3.0, 0.5])


def test_an_expectile_weighs_targets_above_a_value_more_than_those_below(make_rig):
    kwargs = {"lengths": [3], "rewards": [1]}
    rig = make_rig(env_kwargs=kwargs, gamma=0.0, batch_size=2, expectile=0.75)
    rig.play()
    q = torch.tensor([0.5, 1.5])[None, :, None].expand(5, 2, 3)
    loss = q_loss(rig, q, q, rig.batch())
    assert loss.loss.item() == pytest.approx(0.125 * (1.5 + 0.5) / 2)
    one_sided = q_loss(rig, q.clamp(max=0.5), q, rig.batch())
    assert one_sided.loss.item() == pytest.approx(0.125 * 1.5)


@given(st.sampled_from([0.0, 0.9, 0.99, 1.0]), st.floats(-1, 1))
def test_a_histogram_about_any_possible_value_has_that_mean(gamma, share):
    histogram, value = Histogram(gamma), torch.tensor(share / max(1 - gamma, 1e-4))
    mean = histogram.mean(histogram.about(value).log())
    assert mean.item() == pytest.approx(value.item(), rel=0.01, abs=1e-4)


def test_hl_gauss_by_hand():
    """With γ 0 there are 19 bins, and 0.5 sinh(0.6) lies in the middle of the thirteenth."""
    head = HlGaussHead(Spaces((1,), 1), small(gamma=0.0, dueling=False), inputs=1)
    target, normal = torch.tensor([[0.5 * math.sinh(0.6)]]), NormalDist(12, 0.75)
    shares = [normal.cdf(k + 0.5) - normal.cdf(k - 0.5) for k in range(19)]
    assert shares[11:14] == pytest.approx([0.2297, 0.4950, 0.2297], abs=1e-4)
    assert head.histogram.about(target)[0, 0].tolist() == pytest.approx(shares, abs=1e-5)
    # The logits give the thirteenth bin a half, and each of the others 1/36.
    logits = torch.zeros(2, 1, 1, 19).index_fill(-1, torch.tensor(12), math.log(18))
    loss = head.losses(HeadOutput(None, {"logits": logits}), torch.tensor([[0]]), target)
    assert loss.item() == pytest.approx(0.4950 * math.log(2) + 0.5050 * math.log(36), abs=1e-3)
    # The other bins cancel in pairs, but for the mirror of the thirteenth.
    mean = (1 / 2 - 1 / 36) * 0.5 * math.sinh(0.6) / 1.013
    assert head.histogram.mean(logits)[0].item() == pytest.approx(mean, abs=1e-4)


@pytest.mark.parametrize("q_head", Q_HEADS)
def test_a_loss_on_any_heads_values_reaches_its_weights(q_head):
    head = load_part(Q_HEADS[q_head])(Spaces((1,), 2), small(q_head=q_head), 3)
    head(torch.ones(1, 1, 3), None, None).action_values.sum().backward()
    assert head.output.weight.grad.any()


def test_a_new_loss_keeps_a_presets_targets(monkeypatch):
    monkeypatch.setitem(Q_LOSSES, "new", Q_LOSSES["td"])
    assert small(loss="new", advantage_learning=0.85).advantage_learning == 0.85


def test_hl_gauss_learns_the_values_of_a_task():
    settings = {"rewards": "clipped", "q_head": "hl-gauss", "gamma": 0.0, "log_interval": 1000}
    settings |= {"advantage_learning": 0, "replay_ratio": 4}  # a widened gap is no true value
    result = drqn.train(env="awkward:Cue", serial=True, total_steps=20_000, **settings)
    assert result.eval_return_mean >= 9.9
    policy, values = drqn.load_policy(result.run_dir), []
    policy._step.register_forward_hook(lambda _, given, made: values.extend(made[0][0].tolist()))
    policy.act([0, 1])
    assert values == pytest.approx([0, 1], abs=0.1)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize("length", [2, 5, 7])
def test_an_offset_changes_every_return_alike_whenever_the_episode_ends(make_rig, gamma, length):
    """So it never changes which policy is best, even if random play's length was a coincidence."""
    kwargs, units = {"lengths": [length], "rewards": [100, 103]}, RewardUnits(gamma)
    rig = make_rig(env_kwargs=kwargs, gamma=gamma, td_lambda=1.0, rewards="raw")
    units.load_state_dict(
        {"offset": torch.tensor(100), "steps": torch.tensor(5), "gain": torch.tensor(0.01)}
    )
    rig.play()
    batch = rig.batch()
    values = torch.zeros(batch.trace.prev_action.shape)
    losses = (QLoss(rig.settings, rig.network.head, given) for given in (None, units))
    plain, shaped = (loss.returns(values, batch) for loss in losses)
    restored = true_values(shaped, batch.t, rig.network.head.gammas, rig.settings, units)
    torch.testing.assert_close(restored[batch.valid], plain[batch.valid])
