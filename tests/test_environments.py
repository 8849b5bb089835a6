import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from rig import small
from toy_envs import Stamped

from drqn.actors.environments.factory import find_env
from drqn.actors.environments.observations import ObservationReader, read_spaces
from drqn.common.errors import DrqnError
from drqn.common.types import not_blank


def envs(count=1, max_steps=None, **changes):
    settings = small(**changes)
    return find_env(settings.env).flickering_env(
        settings, count, np.random.default_rng(0), 1, max_steps
    )


def test_vector_episodes_are_those_of_a_plain_loop():
    vector = envs(2, env_kwargs={"lengths": [2, 3], "by_copy": True, "rewards": [1]})
    copies = vector.inputs.obs[:, 0].astype(int)
    played = [[], []]
    for _ in range(12):
        for env, obs in enumerate(vector.inputs.obs):
            played[env].append(obs[1:].tolist())
        if finished := vector.step(np.zeros(2, int)):
            for env, obs, length in zip(
                finished.envs, finished.final.obs, finished.lengths, strict=True
            ):
                played[env].append([*obs[1:].tolist(), f"ended after {length}"])
    for copy, episodes in zip(copies, played, strict=True):
        env, expected = Stamped([[2, 3][copy % 2]]), []
        obs, _ = env.reset()
        for _ in range(12):
            expected.append(obs[1:].tolist())
            obs, _, terminated, _, _ = env.step(0)
            if terminated:
                expected.append([*obs[1:].tolist(), f"ended after {env.t}"])
                obs, _ = env.reset()
        assert episodes == expected


@pytest.mark.parametrize(
    ("env", "changes", "frames"),
    [
        *((env, {}, 40) for env in ("ALE/Pong-v5", "PongNoFrameskip-v4", "Pong-v0", "ALE/Pong")),
        ("ALE/Pong-v5", {"frame_skip": 16}, 160),
    ],
)
def test_ten_atari_steps_are_forty_frames_unless_asked(env, changes, frames):
    simulator = find_env(env).vector_env(small(env=env, sticky=0.25, **changes), 1)
    ale = simulator._envs
    before = ale.reset(seed=0)[1]["frame_number"]
    for _ in range(9):
        simulator.step(np.zeros(1, int))
    assert ale.step(np.zeros(1, int))[4]["frame_number"] - before == frames


def test_an_atari_time_limit_keeps_the_final_frame_and_is_no_termination():
    short, long = (envs(env="ALE/Pong-v5", sticky=0.0, max_steps=n) for n in (40, None))
    for _ in range(40):
        finished = short.step(np.full(1, 2))
        long.step(np.full(1, 2))
    assert (finished.lengths.tolist(), finished.terminated.tolist()) == ([40], [False])
    # ALE stops partway through the last step's four frames, so the match is not exact.
    final = finished.final.obs
    assert (final != long.inputs.obs).sum() < (final != short.inputs.obs).sum() / 2


def test_an_atari_episode_is_a_whole_game_with_raw_rewards():
    game, rng, lives = envs(env="ALE/SpaceInvaders-v5", sticky=0.0), np.random.default_rng(0), []
    rewards, step = set(), game.vector_env._envs.step
    game.vector_env._envs.step = lambda a: (o := step(a), lives.append(o[4]["lives"][0]))[0]
    while not (finished := game.step(rng.integers(6, size=1))):
        rewards.add(game.inputs.prev_reward.item())
    assert {1, 2, 3} <= set(lives)
    assert max(rewards) >= 5
    assert finished.terminated.all()


@pytest.mark.parametrize("flicker", [0, 0.2, 1])
def test_flicker_is_the_share_of_blank_frames_and_spares_rewards(flicker):
    vector = envs(100, flicker=flicker, env_kwargs={"lengths": [4], "rewards": [3]})
    visible = []
    for _ in range(40):
        visible += [not_blank(vector.inputs.obs)]
        if finished := vector.step(np.zeros(100, int)):
            visible += [not_blank(finished.final.obs)]
            assert set(finished.returns) == {12}
    assert 1 - np.mean(visible) == pytest.approx(flicker, abs=0.02 if flicker == 0.2 else 0)


@pytest.mark.parametrize(
    ("space", "obs", "expected"),
    [
        (spaces.Discrete(3, start=-1), 0, [0, 1, 0]),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 0]), [0, 1, 1, 0, 0]),
        (spaces.Box(0, 9, (2, 2), np.uint8), np.array([[1, 2], [3, 4]]), [1, 2, 3, 4]),
        (
            spaces.Dict([("z", spaces.MultiBinary(2)), ("a", spaces.Tuple([spaces.Discrete(2)]))]),
            {"a": (1,), "z": np.array([1, 0])},
            [1, 0, 0, 1],
        ),
    ],
)
def test_observations_become_flat_vectors(space, obs, expected):
    assert ObservationReader(read_spaces(space, spaces.Discrete(2)))(obs).tolist() == expected


@pytest.mark.parametrize(
    ("shape", "seen"),
    [((40, 50), (40, 50, 1)), ((40, 50, 3), (40, 50, 3)), ((3, 40, 50), (40, 50, 3))],
)
def test_images_become_channels_last(shape, seen):
    space = spaces.Box(0, 255, shape, np.uint8, seed=0)
    read, obs = ObservationReader(read_spaces(space, spaces.Discrete(2))), space.sample()
    assert read(obs).shape == seen
    assert np.array_equal(
        read(obs)[7, 9], np.atleast_1d(obs[:, 7, 9] if shape[0] == 3 else obs[7, 9])
    )
    with pytest.raises(DrqnError, match="does not fit"):
        read(np.zeros((210, 160, 3), np.uint8))


def test_an_environment_that_reuses_its_buffer_is_not_corrupted():
    class Thrifty(Stamped):
        buffer = np.zeros(3, np.float32)

        def observe(self):
            self.buffer[:] = super().observe()
            return self.buffer

    gymnasium.register("Thrifty-v0", Thrifty)
    finished = envs(env="Thrifty-v0", env_kwargs={"lengths": [1]}).step(np.zeros(1, int))
    assert finished.final.obs[0, 1:].tolist() == [0, 1]
