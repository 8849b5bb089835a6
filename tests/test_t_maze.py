"""The passive T-maze."""

import gymnasium
import pytest

import drqn.envs  # noqa: F401 - registers it

RIGHT, UP, LEFT, DOWN = range(4)


def play(seed, corridor, turn):
    env = gymnasium.make("drqn/PassiveTMaze-v0", length=len(corridor))
    cue = env.reset(seed=seed)[0][1]
    steps = [env.step(action) for action in [*corridor, turn(cue)]]
    assert [step[2] for step in steps] == len(corridor) * [False] + [True]
    assert not any(step[0][1] for step in steps[:-1])  # the cue is never shown again
    return sum(step[1] for step in steps)


def test_only_remembering_the_cue_always_pays():
    def scores(turn):
        return {play(seed, 4 * [RIGHT], turn) for seed in range(10)}

    assert scores(lambda cue: UP if cue > 0 else DOWN) == {1}
    assert scores(lambda cue: UP) == {0, 1}


def test_each_step_behind_costs_and_cannot_be_made_up():
    assert play(0, [RIGHT, LEFT, RIGHT, RIGHT], lambda cue: UP) == pytest.approx(-3 / 4)
