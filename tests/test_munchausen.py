import math

import pytest
import torch

import drqn
from drqn.common.types import ILLEGAL
from drqn.learner.losses.munchausen import MunchausenLoss


def first_targets(make_rig, q, task, **changes):
    """The target of an episode's first step, by its action."""
    rig = make_rig(env_kwargs=task, loss="munchausen", batch_size=64, gamma=0.5, **changes)
    rig.play()
    batch = rig.batch()
    target = torch.tensor(q).expand(*batch.trace.prev_action.shape, 3)
    targets = MunchausenLoss(rig.settings, rig.network.head, None).targets(-target, target, batch)
    return dict(zip(batch.actions[0].tolist(), targets[0].tolist(), strict=True))


def test_the_bonus_and_the_soft_value_by_hand(make_rig):
    # With τ 0.03, π is (3/4, 1/4, 0), and the soft value 2 + 0.03 log(4/3) = 2.00863.
    q, task = [2.0, 2 - 0.03 * math.log(3), -5.0], {"lengths": [1], "rewards": [1]}
    bonus = {0: 0.9 * -0.00863, 1: 0.9 * -0.04159, 2: 0.9 * -1}  # the last is clipped
    ended, cut = (first_targets(make_rig, q, task | {"truncates": t}) for t in (False, True))
    assert ended == pytest.approx({a: 1 + bonus[a] for a in bonus}, abs=1e-4)
    assert cut == pytest.approx({a: 1 + bonus[a] + 0.5 * 2.00863 for a in bonus}, abs=1e-4)


def test_only_the_first_step_of_a_return_gets_a_bonus_and_no_illegal_action_has_a_share(make_rig):
    task, changes = {"lengths": [2], "rewards": [1]}, {"returns": "n-step"}
    targets = first_targets(make_rig, [0.0, -0.5, ILLEGAL], task, **changes)
    assert [targets[0], targets[1]] == pytest.approx([1.5, 1.5 - 0.9 * 0.5], abs=1e-4)


@pytest.mark.parametrize("q_head", ["scalar", "hl-gauss"])
def test_it_learns_with_either_head(q_head):
    settings = {"loss": "munchausen", "q_head": q_head, "rewards": "clipped", "replay_ratio": 4}
    result = drqn.train(env="awkward:Cue", serial=True, total_steps=10_000, **settings)
    assert result.eval_return_mean >= 9.9
