"""Any Gymnasium environment with discrete actions, and the user's own parts."""

import itertools
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from rig import observations
from toy_envs import ACTIONS, OBSERVATIONS, Sampled

import drqn
from drqn.actors.environments.actions import ActionWriter, legal_actions
from drqn.actors.environments.observations import ObservationReader, read_spaces
from drqn.cli.main import main
from drqn.common.networks.build import first_network
from drqn.learner.unroll import frozen_features, unroll
from drqn.training.resolve import resolve

BRIEF = {"serial": True, "total_steps": 500, "learning_starts": 0, "envs_per_actor": 2}
BRIEF |= {"hidden_size": 8, "batch_size": 4, "replay_ratio": 0.2, "eval_episodes": 2}
BRIEF |= {"run_dir": "run"}

SPACES = st.recursive(
    st.one_of(
        st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
        st.builds(spaces.MultiBinary, st.sampled_from([1, (2, 3)])),
        st.builds(spaces.Box, st.just(-1), st.just(1), st.sampled_from([(), (3,), (2, 2)])),
        st.builds(ACTIONS["grid"]),
    ),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("xyz"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@given(SPACES)
def test_observations_are_flattened_as_gymnasium_does_one_by_one_or_in_a_batch(space):
    space.seed(0)
    read, samples = ObservationReader(read_spaces(space, spaces.Discrete(2))), [space.sample()] * 2
    samples[1] = space.sample()
    expected = np.array([spaces.flatten(space, obs) for obs in samples], np.float32)
    empty = gymnasium.vector.utils.create_empty_array(space, 2)
    assert np.array_equal(read(samples[0]), expected[0])
    assert read.batch(samples[0]) is None
    assert np.array_equal(
        read.batch(gymnasium.vector.utils.concatenate(space, samples, empty)), expected
    )


@pytest.mark.parametrize(
    ("space", "obs", "expected"),
    [
        (spaces.Text(3, charset="ba"), "ba", [0, 1, 1, 0, 0, 0]),
        (spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 9, (1,))]), (1, [7]), [0, 1, 0, 0, 7]),
    ],
)
def test_text_and_alternatives_by_hand(space, obs, expected):
    assert ObservationReader(read_spaces(space, spaces.Discrete(2)))(obs).tolist() == expected


@pytest.mark.parametrize("obs", [(-1, [0, 0]), (2, [0, 0]), (0, [2, 0]), (0, [0, -1]), (0, [0])])
def test_a_symbol_outside_its_space_is_refused_and_not_wrapped_round(obs):
    space = spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([2, 2])])
    with pytest.raises(drqn.DrqnError, match="does not fit"):
        ObservationReader(read_spaces(space, spaces.Discrete(2)))(obs)


def test_each_combination_of_an_actions_parts_is_one_choice_and_is_masked_by_its_parts():
    seen = read_spaces(spaces.Discrete(2), spaces.MultiDiscrete([2, 3], start=[5, -1]))
    actions = ActionWriter(seen)(np.arange(seen.num_actions))
    assert actions.tolist() == list(map(list, itertools.product([5, 6], [-1, 0, 1])))
    for mask in ([0, 1, 1, 0, 1], (np.array([0, 1]), np.array([1, 0, 1])), [0, 0, 0, 1, 0, 1]):
        assert actions[legal_actions(seen, mask)].tolist() == [[6, -1], [6, 1]]


@pytest.mark.parametrize(
    ("observation", "action", "encoder"),
    [
        ("nested", "grid", "conv"),
        ("scalar", "switches", "mlp"),
        ("tiny image", "grid", "mlp"),
        ("float image", "grid", "conv"),
        ("wide image", "switches", "conv"),
        ("film", "grid", "conv"),
    ],
)
def test_any_space_of_fixed_size_trains_under_flicker_and_plays(observation, action, encoder):
    kinds = {"observation": observation, "action": action}
    result = drqn.train(env="toy_envs:Sampled", env_kwargs=kinds, flicker=0.3, **BRIEF)
    assert result.updates > 0
    assert f'encoder = "{encoder}"' in Path("run/config.toml").read_text()
    assert drqn.load_policy("run").act(OBSERVATIONS[observation]().sample()) in ACTIONS[action]()


@pytest.mark.parametrize(
    ("through", "more"),
    [("info", {"hold_steps": 3}), ("obs", {}), ("method", {"algorithm": "ppo"})],
)
def test_no_illegal_action_is_taken_in_training_or_evaluation(through, more):
    idle = {"learning_starts": None, "replay_ratio": None} if "algorithm" in more else {}
    env = {"env": "toy_envs:Masked-v0", "env_kwargs": {"through": through}}
    assert drqn.train(**env, **BRIEF | idle, **more).eval_return_mean == 7
    policy, env = drqn.load_policy("run"), gymnasium.make("Masked-v0", through=through).unwrapped
    obs, _ = env.reset()
    for _ in range(6):
        obs, *_ = env.step(policy.act(obs, action_mask=None if through == "obs" else env.mask()))
    if through != "obs":
        with pytest.raises(drqn.DrqnError, match="trained with masks"):
            policy.act(obs)


def test_a_target_never_bootstraps_from_an_illegal_action(make_rig):
    rig = make_rig(env="toy_envs:Masked-v0", action_masks=True, flicker=0.0, burn_in=2)
    rig.play()
    batch = rig.batch()
    best = unroll(
        rig.network, batch, frozen_features(rig.network, batch), None
    ).action_values.argmax(-1)
    t = observations(batch.trace)[..., 2].long()
    reached = torch.cat([batch.valid[:1], batch.valid])  # the final rows too
    assert (best != (t + 2) % 3)[reached].all()
    assert len(best[reached].unique()) > 1


def test_wrappers_apply_in_order_and_again_in_evaluation():
    Path("doubling.py").write_text(
        "import gymnasium\n"
        "def Times(env, by): return gymnasium.wrappers.TransformReward(env, lambda r: by * r)"
    )
    wrappers = ["ClipReward(0, 0.5)", "doubling:Times(by=4)", "TimeLimit(3)"]
    drqn.train(env="CartPole-v1", wrappers=wrappers, **BRIEF)
    assert drqn.evaluate("run", episodes=2).returns == [6, 6]


def test_own_parts_train_and_load():
    own = {"encoder": "own_parts:Projected", "core": "own_parts:Leaky"}
    assert drqn.train(env="toy_envs:Noise-v0", **own, **BRIEF).updates > 0
    assert drqn.load_policy("run").act(np.ones((40, 44, 3), np.uint8)) in range(3)


@pytest.mark.parametrize(
    ("env", "gain", "size"),
    [
        ("popgym-RepeatPreviousEasy-v0", 24, 4),  # it pays ±1/48, about an offset of one of those
        ("popgym-BattleshipEasy-v0", None, 2),
        ("CartPole-v1", 1, 4),
        ("MiniGrid-Empty-5x5-v0", None, 4 + 49 * 20 + 64),
    ],
)
def test_popgym_and_minigrid_need_only_their_id_and_small_rewards_are_scaled(env, gain, size):
    requests = [resolve(None, None, {"env": env, "seed": seed}) for seed in (1, 2)]
    one, other = (first_network(r.profile, r.settings).reward_units.gain.item() for r in requests)
    assert one == other == pytest.approx(gain or other)
    assert requests[0].profile.spaces.obs_shape == (size,)


def test_check_env_describes_a_sound_environment(capsys):
    assert main(["check-env", "drqn/Gridworld-v0"]) == 0
    said = capsys.readouterr().out
    for words in ("a vector of 27", "50 to 50 steps", " 0 terminated", "mlp encoder", "ready"):
        assert words in said


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        (lambda obs: np.array(np.random.default_rng().random(), "f"), "cannot be repeated"),
        (lambda obs: np.array(obs + 5), "outside its space"),
        (np.zeros_like, "never changed"),
    ],
)
def test_check_env_finds_what_is_wrong(capsys, monkeypatch, flaw, words):
    monkeypatch.setattr("drqn.actors.profile.STEPS", 100)
    entry = gymnasium.envs.registration.EnvSpec(
        "Flawed-v0", lambda: gymnasium.wrappers.TransformObservation(Sampled("scalar"), flaw, None)
    )
    monkeypatch.setitem(gymnasium.registry, entry.id, entry)
    assert main(["check-env", entry.id]) == 1
    assert words in capsys.readouterr().out
