"""The gridworld, and the other views of an Atari game."""

from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from rig import small

from drqn.actors.environments.factory import find_env
from drqn.envs import Gridworld, MaskedRam

GOAL, HAZARD, AGENT, WALL, EMPTY = (0, 1, 0), (1, 0, 0), (0, 0, 1), (1, 1, 1), (0, 0, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("view", ["partial", "full"])
@pytest.mark.parametrize("observation", ["symbolic", "pixels"])
def test_the_gridworld_passes_gymnasiums_checker(view, observation):
    check_env(gymnasium.make("drqn/Gridworld-v0", view=view, observation=observation).unwrapped)


@pytest.mark.parametrize("seed", range(10))
def test_the_gridworlds_rules_and_views(seed):
    envs = [Gridworld("full"), Gridworld("partial"), Gridworld("partial", "pixels")]
    full, near, pixels = (env.reset(seed=seed)[0] for env in envs)
    for t, action in enumerate(np.random.default_rng(seed).integers(4, size=50)):
        cells = Counter(map(tuple, full.reshape(-1, 3).tolist()))
        assert cells == {GOAL: 4, HAZARD: 2, AGENT: 1, WALL: 40, EMPTY: 74}
        ((row, column),) = np.argwhere((full == AGENT).all(-1))
        assert np.array_equal(near, full[row - 1 : row + 2, column - 1 : column + 2])
        assert np.array_equal(pixels, 255 * near.repeat(28, 0).repeat(28, 1))
        ahead = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)][action]
        met = tuple(full[ahead].tolist())
        (full, *outcome, _), (near, *_), (pixels, *_) = (env.step(action) for env in envs)
        assert outcome == [{GOAL: 1, HAZARD: -1}.get(met, 0), False, t == 49]
        assert tuple(full[(row, column) if met == WALL else ahead]) == AGENT


def test_masking_zeroes_twenty_bytes_drawn_afresh_and_leaves_the_game_alone():
    masked, clear = MaskedRam("carnival", 20), MaskedRam("carnival", 0)
    masked.reset(seed=1)
    clear.reset(seed=1)
    hidden, could_be = [], []
    for t in range(200):
        (seen, reward, *_), (ram, true_reward, *_) = masked.step(t % 6), clear.step(t % 6)
        assert reward == true_reward
        assert not seen[seen != ram].any()
        hidden.append(seen != ram)
        could_be.append(ram != 0)
    assert np.sum(hidden, axis=1).max() <= 20
    assert np.sum(hidden) / np.sum(could_be) == pytest.approx(20 / 128, rel=0.06)
    assert np.mean(hidden, axis=0).max() < 0.3


def test_a_step_of_the_ram_view_is_four_frames():
    env = MaskedRam("star_gunner")
    env.reset(seed=0)
    frames = env._console.ale.getEpisodeFrameNumber
    before = frames()
    for _ in range(10):
        env.step(0)
    assert frames() - before == 40


def test_the_rgb_view_is_the_emulators_whole_screen():
    settings = small(env="ALE/Bowling-v5", sticky=0.0, atari_view="rgb")
    simulator = find_env(settings.env).vector_env(settings, 2)
    simulator.reset(np.arange(2))
    screen, _ = gymnasium.make(settings.env).reset()
    assert (simulator.step(np.zeros(2, int)).obs == screen).mean() > 0.99
