import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drqn.common.networks.value_scale import rescale, unscale
from drqn.learner.losses.returns import double_q_values, multistep_returns, window_priorities


def test_double_q_takes_the_target_value_of_the_online_choice():
    assert double_q_values(torch.tensor([[[1.0, 2.0]]]), torch.tensor([[[9.0, 3.0]]])).item() == 3


def recursive_return(t, rewards, discounts, values, lam, horizon):
    following = values[t + 1]
    if t + 1 < len(rewards) and horizon > 1:
        further = recursive_return(t + 1, rewards, discounts, values, lam, horizon - 1)
        following = (1 - lam) * following + lam * further
    return rewards[t] + discounts[t] * following


@given(
    seed=st.integers(0, 1000),
    steps=st.integers(1, 12),
    gamma=st.floats(0, 1),
    lam=st.sampled_from([0.0, 0.8, 1.0]),
    horizon=st.integers(1, 14),
    terminated=st.booleans(),
)
def test_returns_match_the_recursive_definition(seed, steps, gamma, lam, horizon, terminated):
    rng = np.random.default_rng(seed)
    rewards, values, discounts = rng.normal(size=12), rng.normal(size=13), np.full(12, gamma)
    discounts[steps - 1] *= not terminated
    rewards[steps:] = values[steps + 1 :] = np.nan
    columns = (
        torch.tensor(x)[:, None] for x in (rewards, discounts, values, np.arange(12) < steps)
    )
    fast = multistep_returns(*columns, gamma * lam, horizon)
    slow = [
        recursive_return(t, rewards[:steps], discounts, values, lam, horizon) for t in range(steps)
    ]
    assert fast[:steps, 0].tolist() == pytest.approx(slow, abs=1e-9)


def test_rescale_by_hand():
    assert rescale(torch.tensor([0.0, 3.0, -8.0])).tolist() == pytest.approx([0, 1.003, -2.008])


@given(exponent=st.floats(-12, 7), sign=st.sampled_from([-1, 1]))
def test_unscale_inverts_rescale_in_float32_at_every_magnitude(exponent, sign):
    x = torch.tensor(sign * 10**exponent, dtype=torch.float32)
    assert unscale(rescale(x)).item() == pytest.approx(x.item(), rel=1e-5, abs=0)


def test_priority_mixes_the_largest_and_mean_valid_errors():
    errors, valid = torch.tensor([[1.0], [-3.0], [99.0]]), torch.tensor([[True], [True], [False]])
    assert window_priorities(errors, valid).item() == pytest.approx(0.9 * 3 + 0.1 * 2)
