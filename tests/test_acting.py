import numpy as np
import pytest
from rig import opinionated_network, small

from drqn.actors.agent import Agent
from drqn.actors.environments.factory import find_env
from drqn.actors.evaluation import bootstrap_interval, play_episodes
from drqn.actors.exploration import SoftmaxSelector, epsilon_greedy
from drqn.actors.policy import Policy
from drqn.common.registry import load_part
from drqn.common.types import NO_ACTION, AgentInput
from drqn.distributed.roles import make_actor


def selector(actor=0, env_steps=0, episodes=0, **changes):
    settings, rng = small(**changes), np.random.default_rng(0)
    made = load_part(settings.parts.selector)(settings, settings.envs_of(actor), rng)
    made.follow(env_steps, episodes)
    return made


def after(actions):
    return AgentInput(None, actions, None)


@pytest.mark.parametrize(
    ("actors", "exponents"), [(1, [1]), (2, [1, 8]), (8, [1, 2, 3, 4, 5, 6, 7, 8])]
)
def test_the_ladders_exact_values(actors, exponents):
    ladder = {"exploration": "ladder", "num_actors": actors, "num_envs": actors}
    epsilons = [selector(actor, **ladder).epsilon.item() for actor in range(actors)]
    assert epsilons == pytest.approx([0.4**exponent for exponent in exponents])


@pytest.mark.parametrize("actors", [1, 2, 3, 8])
def test_the_ladder_is_the_same_however_environments_are_split(actors):
    ladder = {"exploration": "ladder", "num_actors": actors, "num_envs": 8}
    epsilons = np.concatenate([selector(actor, **ladder).epsilon for actor in range(actors)])
    assert sorted(epsilons, reverse=True) == pytest.approx(0.4 ** np.arange(1, 9))


def test_linear_epsilon_falls_from_one_to_its_end():
    falls = (selector(env_steps=t, epsilon_steps=100, epsilon_end=0.2) for t in (0, 50, 100, 999))
    assert [each.epsilon for each in falls] == pytest.approx([1, 0.6, 0.2, 0.2])


def test_epsilon_greedy_explores_at_each_environments_own_rate():
    q, epsilon = np.tile([0.0, 1.0], (20_000, 1)), np.tile([0.0, 0.5], 10_000)
    actions = epsilon_greedy(q, epsilon, np.random.default_rng(0))
    assert actions[0::2].all()
    assert actions[1::2].mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    ("episode", "epsilon"),
    [(1, 1), (4, 0.5), (99, 0.100504), (100, 0.09), (101, 0.081), (10**6, 0)],
)
def test_epsilon_falls_as_a_square_root_and_then_geometrically(episode, epsilon):
    chosen = selector(episodes=episode - 1, exploration="sqrt-geometric")
    assert chosen.epsilon == pytest.approx(epsilon, rel=1e-5)


def test_epsilon_follows_the_episodes_of_all_actors(make_rig):
    rig = make_rig(
        env_kwargs={"lengths": [30]}, exploration="sqrt-geometric", num_actors=2, num_envs=8
    )
    rig.play(2)  # 64 steps in each of 8 environments
    assert rig.actors[1].report().epsilon == pytest.approx(17**-0.5)


def test_a_falling_ladder_comes_to_rest_on_its_rungs_and_leaves_its_top_third_unscored():
    ladder = {"exploration": "falling-ladder", "num_envs": 6, "epsilon_steps": 100}
    first, midway, last = (selector(env_steps=steps, **ladder) for steps in (0, 90, 1000))
    rungs = 0.4 ** (1 + 7 * (np.arange(6) + 0.5) / 6)
    assert first.epsilon.tolist() == 6 * [1]
    assert midway.epsilon == pytest.approx([rungs[0], *5 * [0.1]])
    assert last.epsilon == pytest.approx(rungs)
    assert last.scored.tolist() == 2 * [False] + 4 * [True]


def test_a_rare_observation_is_explored_about_as_often_in_all_as_a_common_one():
    noise = selector(env_steps=1, epsilon_steps=1, epsilon_end=0.01, explore_rare=True)
    obs, q = (np.arange(400) < 20).astype(np.float32)[:, None], np.tile(np.arange(50.0), (400, 1))
    inputs = AgentInput(obs, np.full(400, NO_ACTION), None)
    explored = sum(noise(q, inputs).actions != 49 for _ in range(500))
    assert [explored[:20].sum(), explored[20:].sum()] == pytest.approx([1000, 1000], rel=0.2)


def test_held_random_actions_last_and_still_take_a_share_epsilon_of_the_steps():
    noise = selector(env_steps=1, epsilon_steps=1, epsilon_end=0.2, hold_steps=9)
    actions = [np.full(400, NO_ACTION)]
    q = np.tile(np.arange(50.0), (400, 1))
    for _ in range(300):
        actions.append(noise(q, after(actions[-1])).actions)
    played = np.array(actions[1:])
    explored = played != 49
    assert explored.mean() == pytest.approx(0.2 * 49 / 50, abs=0.01)
    assert explored.sum() / (explored[1:] & (played[1:] != played[:-1])).sum() == pytest.approx(
        5, rel=0.05
    )
    noise.epsilon = np.zeros(400)
    assert (noise(q, after(actions[0])).actions == 49).all()  # new episodes


def test_a_policy_is_sampled_by_its_probabilities_which_are_recorded():
    chances = np.array([0.1, 0.2, 0.7])
    logits = np.tile(np.log(chances) + 50, (20_000, 1))
    actions, extras = SoftmaxSelector(small(), range(1), np.random.default_rng(0))(logits, None)
    assert np.bincount(actions) / 20_000 == pytest.approx(chances, abs=0.01)
    assert np.exp(extras["log_prob"]) == pytest.approx(chances[actions])


def test_every_environment_of_every_run_and_restart_has_its_own_stream(make_rig):
    def first_frames(actor):
        return [obs.tobytes() for obs in actor._envs.inputs.obs]

    shape = {"env": "toy_envs:Noise-v0", "num_actors": 2, "num_envs": 4}
    one, two, again = (make_rig(seed=seed, **shape) for seed in (1, 2, 1))
    streams = {frame for actor in one.actors + two.actors for frame in first_frames(actor)}
    assert len(streams) == 8
    assert streams.isdisjoint(first_frames(make_actor(one.spec, 0, attempt=2)))
    assert first_frames(again.actors[1]) == first_frames(one.actors[1])


@pytest.fixture
def q_log(monkeypatch):
    log, q_values = [], Agent.q_values

    def spy(agent, inputs):
        inputs.obs[:, :2] = 1  # so that every episode looks the same
        q, state = q_values(agent, inputs)
        log.append(q[0].copy())
        return q, state

    monkeypatch.setattr(Agent, "q_values", spy)
    return log


@pytest.mark.parametrize("user", ["actor", "evaluator", "policy"])
def test_no_state_survives_a_reset(make_rig, q_log, user):
    rig = make_rig(env_kwargs={"lengths": [5], "rewards": [1]}, epsilon_steps=1, epsilon_end=0.0)
    if user == "actor":
        rig.play()  # the first round explores
        rig.play()
        del q_log[:65]
    elif user == "evaluator":
        rng = np.random.default_rng(0)
        play_episodes(
            rig.spec.factory.flickering_env(rig.settings, 1, rng),
            Agent(rig.network, 1),
            2,
            0.0,
            rng,
        )
    else:
        policy = Policy(rig.network)
        policy._step.register_forward_hook(lambda _, given, made: q_log.append(made[0].numpy()))
        for _ in range(2):
            policy.reset()
            for t in range(5):
                policy.act(np.array([1, 1, t]), float(t > 0))
    assert np.array_equal(q_log[:5], q_log[5:10])
    assert not np.array_equal(q_log[1], q_log[2])


def evaluate(count, episodes, **changes):
    settings, rng = small(**changes), np.random.default_rng(0)
    envs = find_env(settings.env).flickering_env(settings, count, rng)
    played = play_episodes(envs, Agent(opinionated_network(settings), count), episodes, 0.0, rng)
    return played.returns, played.lengths


def test_evaluation_does_not_favour_short_games():
    returns, _ = evaluate(4, 8, env_kwargs={"lengths": [2, 50], "by_copy": True, "rewards": [1]})
    assert sorted(returns) == [2] * 4 + [50] * 4


def test_evaluation_reports_the_raw_score_of_the_whole_game():
    three_lives = {"lengths": [6], "rewards": [10, 0]}
    assert evaluate(2, 3, env_kwargs=three_lives, rewards="clipped") == ([30] * 3, [6] * 3)


def test_the_interval_is_about_two_standard_errors():
    low, high = bootstrap_interval([-1.0, 1.0] * 200, np.random.default_rng(0))
    assert (low, high) == pytest.approx((-0.098, 0.098), abs=0.012)
    assert bootstrap_interval([3.0], np.random.default_rng(0)) is None
