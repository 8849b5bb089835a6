import math
from pathlib import Path

import numpy as np
import pytest
import torch
from rig import small

import drqn
from drqn.actors import shaping
from drqn.actors.environments.factory import find_env
from drqn.actors.shaping import MOVES, SHOTS, assault_bonus
from drqn.learner.losses.q_learning import QLoss


def test_the_crafted_reward_by_hand():
    nothing, fire, up, right = range(4)
    bonus = assault_bonus(np.array([fire, up, nothing, right, up]), np.zeros(5))
    firing = [0, 0.1, 0.2 / (1 + math.exp(1 / 5)), 0.2 / (1 + math.exp(2 / 5)), 0.1]
    survival, moving = [5e-4, 4e-4, 3e-4, 2e-4, 1e-4], [0, 0, 0, -0.01, 0]
    assert bonus == pytest.approx(np.sum([firing, survival, moving], axis=0))


def test_the_emulator_agrees_on_which_actions_shoot_and_which_move():
    settings = small(env="ALE/Assault-v5", sticky=0.0, atari_view="ram")
    vector_env = find_env(settings.env).vector_env(settings, 7)
    vector_env.reset(np.zeros(7, int))
    for actions in 30 * [np.zeros(7, int)] + 8 * [np.arange(7)]:
        ram = vector_env.step(actions).obs
    heat, position = ram[:, 28], ram[:, 16]
    assert tuple(np.flatnonzero(heat != heat[0])) == SHOTS
    assert tuple(np.flatnonzero(position != position[0])) == MOVES


def test_a_bonus_reaches_the_targets_but_neither_the_networks_inputs_nor_the_score(make_rig):
    rig = make_rig(
        env_kwargs={"lengths": [21], "rewards": [10]}, shaping="toy_envs:steps_left", gamma=0.0
    )
    rig.play()
    batch = rig.batch()
    q = torch.zeros(*batch.trace.prev_action.shape, 3)
    targets = QLoss(rig.settings, rig.network.head, None).targets(q, q, batch)
    t = batch.trace.frames[batch.trace.frame_index][:-1, :, 2]
    assert torch.equal(targets[batch.valid], (1 + 21 - t)[batch.valid])  # clipped, then shaped
    assert set(batch.trace.prev_reward[1:][batch.valid].tolist()) == {10}
    assert set(rig.actors[0].report().scores) == {(210, 21, 0)}


def test_a_shaping_function_in_the_working_folder_never_reaches_an_evaluation():
    Path("my_bonus.py").write_text("def large(actions, rewards):\n    return 1000 + rewards\n")
    three_lives = {"env": "toy_envs:Stamped-v0", "env_kwargs": {"lengths": [6], "rewards": [10, 0]}}
    result = drqn.train(**three_lives, shaping="my_bonus:large", total_steps=3000, serial=True)
    assert result.updates > 0
    assert result.eval_return_mean == 30


@pytest.mark.parametrize(
    ("lengths", "function", "words"),
    [([0], "steps_left", "needs whole episodes"), ([5], "one_number", "one finite number")],
)
def test_shaping_that_cannot_work_is_named(make_rig, monkeypatch, lengths, function, words):
    monkeypatch.setattr(shaping, "LONGEST_EPISODE", 40)
    rig = make_rig(env_kwargs={"lengths": lengths}, shaping=f"toy_envs:{function}")
    with pytest.raises(drqn.DrqnError, match=words):
        rig.play()
