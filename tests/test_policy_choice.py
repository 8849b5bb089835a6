"""Several policies on one network: their targets, who follows which, and which is saved."""

import numpy as np
import pytest
import torch
from rig import opinionated_network, small
from runner import last_row

import drqn
from drqn.common.networks.units import RewardUnits
from drqn.common.policy_choice import PolicyChooser
from drqn.common.types import Score
from drqn.learner.losses.q_learning import QLoss
from drqn.runs.saved import open_run
from drqn.training.resolve import resolve

SEVERAL = {"gamma": 0.9, "extra_gammas": (0.5, 0.0)}
QUICK = {"serial": True, "hidden_size": 16, "total_steps": 3000, "replay_ratio": 4}
QUICK |= {"batch_steps": 64, "memoryless_head": False}


def targets_of(rig, batch, gamma=None):
    """From values that differ by row and action, and not by discount."""
    network, units = rig.network, RewardUnits(0.9)
    units.offset.fill_(0.25), units.steps.fill_(6), units.gain.data.fill_(1)
    values = torch.randn(*batch.trace.prev_action.shape, 3, generator=torch.manual_seed(0))
    if gamma is not None:
        network = type(network)(network.spaces, small(gamma=gamma))
    values = values.repeat_interleave(network.head.columns, 1)
    batch = batch.for_loss(network.head.columns, network.actions)
    targets = QLoss(rig.settings, network.head, units).targets(values, values, batch)
    return targets.where(batch.valid, 0)


@pytest.mark.parametrize("window_start", ["stored", "episode"])
@pytest.mark.parametrize("returns", ["lambda", "n-step"])
def test_each_discount_gets_the_targets_that_it_would_get_alone(make_rig, window_start, returns):
    task = {"lengths": [3, 11], "rewards": [1, 0, -2]}
    rig = make_rig(
        **SEVERAL, env_kwargs=task, window_start=window_start, returns=returns, rewards="rescaled"
    )
    rig.play()
    together = targets_of(rig, batch := rig.batch())
    for column, gamma in enumerate([0.9, 0.5, 0.0]):
        torch.testing.assert_close(together[:, column::3], targets_of(rig, batch, gamma))
    assert not torch.allclose(together[:, 0::3], together[:, 1::3])


def chosen(means, spread, best=0, episodes=150, **changes):
    chooser = PolicyChooser(small(**SEVERAL | {"choose_gamma": True} | changes), best)
    rng = np.random.default_rng(0)
    for discount in (np.arange(episodes) % len(means)).tolist():
        chooser.record([Score(rng.normal(means[discount], spread), 1, discount)])
    return chooser


def test_a_policy_takes_over_only_if_it_is_surely_better():
    assert chosen([0, 1, 2], 0.3).best == 2
    assert chosen([0, 1, -1], 0.3).best == 1
    assert chosen([1, 1, 1], 0.0).best == 0
    assert chosen([1, 1.1, 1], 3.0, episodes=9).best == 0
    assert chosen([1, 0, 0], 0.3, best=2).best == 0


def test_a_resumed_choice_stands_until_there_are_scores_to_go_by():
    assert chosen([1, 0, 0], 0.0, best=2, episodes=5).best == 2


def test_every_discount_plays_and_the_best_plays_most_unless_gamma_is_named():
    rng = np.random.default_rng(0)
    shares = np.bincount(chosen([0, 1, 0], 0.1).draw(6000, rng)) / 6000
    assert shares == pytest.approx([1 / 6, 2 / 3, 1 / 6], abs=0.03)
    assert not chosen([0], 0.1, choose_gamma=False).draw(100, rng).any()


def test_a_policy_that_dithers_gets_no_more_steps_for_it():
    chooser = PolicyChooser(small(**SEVERAL, choose_gamma=True))
    chooser.record([Score(1, 10, 0), Score(0, 100, 1), Score(0, 2, 2)])
    episodes = np.bincount(chooser.draw(50_000, np.random.default_rng(0)))
    assert episodes / episodes[0] == pytest.approx([1, 1 / 40, 1 / 4], rel=0.1)


@pytest.mark.parametrize(("length", "best"), [(10, 1), (100, 0)])
def test_a_policy_with_longer_episodes_needs_a_surer_lead(length, best):
    chooser = PolicyChooser(small(**SEVERAL, choose_gamma=True))
    chooser.record(
        [Score(x, 10, 0) for x in 9 * [0, 1]] + [Score(x + 0.3, length, 1) for x in 9 * [0, 1]]
    )
    assert chooser.best == best


def test_the_memoryless_policy_ignores_all_that_came_before():
    settings = small(**SEVERAL, core="lru+taken", memoryless_head=True, q_head="hl-gauss")
    network = opinionated_network(settings)
    embedding = torch.randn(1, 1, 16).expand(5, 2, -1)
    history = torch.randint(3, (5, 2)), torch.randn(5, 2), torch.rand(2, network.core.state_size)
    values = network(embedding, *history)[0].action_values.view(10, 4, -1)
    assert (values.std(0).amax(-1) > 1e-4).tolist() == [True, True, True, False]
    assert values[0, 3].std() > 1e-3


def test_what_the_user_names_is_what_plays():
    def policies(**asked):
        settings = resolve(None, None, {"env": "CartPole-v1"} | asked).settings
        drawn = set(PolicyChooser(settings).draw(200, np.random.default_rng(0)).tolist())
        return {settings.policies[place] for place in drawn}

    assert policies() == {(0.99, True), (0.9, True), (0, True), (0.99, False)}
    assert policies(gamma=0.5) == {(0.5, True), (0.5, False)}
    assert policies(gamma=0.95, core="gru") == {(0.95, True)}


@pytest.mark.parametrize(
    ("asked", "gamma", "score"),
    [
        ({"extra_gammas": 0.9, "gamma": 0, "choose_gamma": True}, 0.9, 5),
        ({"extra_gammas": 0.9, "gamma": 0}, None, 1),
    ],
)
def test_the_saved_policy_acts_on_the_discount_that_was_chosen_or_named(asked, gamma, score):
    result = drqn.train(env="toy_envs:Patience-v0", run_dir="run", eval_epsilon=0, **QUICK, **asked)
    assert last_row("run").get("gamma") == gamma
    assert result.eval_return_mean == drqn.evaluate("run", 3, epsilon=0).return_mean == score
    assert drqn.load_policy("run").act(0) == (score == 5)
    drqn.train(run_dir="run", total_steps=QUICK["total_steps"] + 1)
    assert open_run("run", "latest").checkpoint.header.policy == (score == 5)
