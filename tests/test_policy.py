"""A saved policy: from Python, as ONNX, on video, and without its memory."""

import json
import shutil
from pathlib import Path

import av
import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from rig import RESNET, online_tensors, opinionated_network, small

import drqn
from drqn.actors.agent import Agent
from drqn.actors.environments.factory import find_env
from drqn.actors.environments.rendering import RenderingEnv
from drqn.cli.main import main
from drqn.common.networks.encoders.base import blank_frame
from drqn.common.networks.one_step import OneStep
from drqn.common.networks.storage import stored_spaces
from drqn.common.types import Progress
from drqn.learner.checkpoint import Checkpoint, Header
from drqn.runs.config import config_text, saved_values
from drqn.runs.folder import RunFolder
from drqn.runs.saved import open_run
from drqn.training.saver import Saver

NOISE = {"env": "toy_envs:Noise-v0", "flicker": 0.3}
PONG = {"env": "ALE/Pong-v5", "sticky": 0.25, "encoder": "nature", "flicker": 0.5}


def without_a_favourite(network):
    """Evens out the actions' values on blank frames, so that what it sees decides."""
    blank = blank_frame(stored_spaces(network.spaces, network.settings))
    blanks = network.embed(network.features(blank)).expand(60, 1, -1)
    history = torch.arange(60)[:, None] % network.spaces.num_actions, torch.zeros(60, 1)
    (q, _), _ = network(blanks, *history, torch.zeros(1, network.core.state_size))
    network.head.output.bias.data[1:] -= q.mean((0, 1))
    return network


def save_run(adjust=lambda network: network, **changes):
    """An untrained network that has opinions, in the folder `run`."""
    settings, folder = small(**changes), RunFolder("run")
    network = adjust(opinionated_network(settings))
    with folder.locked():
        folder.config.write_text(config_text(settings, None))
        header = Header(saved_values(settings), network.spaces, Progress())
        Saver(folder, None, False).save(Checkpoint(header, online_tensors(network)))
    return network


@pytest.fixture
def recall():
    """Trained on a task in which only memory scores above a quarter."""
    return shutil.copytree(Path(__file__).parent / "data" / "run-format-1", "run")


def play(network, step, episodes=3):
    """`step` against the acting loop's agent, with two environments that end at different times."""
    settings, rng = network.settings, np.random.default_rng(0)
    envs, agent = find_env(settings.env).flickering_env(settings, 2, rng), Agent(network, 2)
    state, ended, chosen = np.zeros((2, OneStep(network).state_size), np.float32), 0, set()
    while ended < 2 * episodes:
        seen = envs.inputs
        expected = agent.choose(seen, 0.0, rng)
        q, state = step(seen, state)
        np.testing.assert_allclose(q, expected.q, atol=2e-4)
        chosen |= set(expected.actions.tolist())
        ended += len(finished.envs) if (finished := envs.step(expected.actions)) else 0
    return chosen


@pytest.mark.parametrize(
    "changes",
    [
        NOISE | {"encoder": "nature", "frame_stack": 2, "hidden_size": 512},
        {"env": "toy_envs:Masked-v0", "action_masks": True, "core": "gru", "standardize": True},
        NOISE | RESNET | {"encoder": "resnet18", "store_features": True, "hidden_size": 64},
        NOISE | {"core": "lru+phases+taken,attention(cache=5)", "extra_gammas": (0.0,)},
    ],
    ids=["stacked images", "masks", "integer resnet", "parallel cores"],
)
def test_onnx_runtime_gives_the_agents_values_and_actions_over_whole_episodes(changes):
    lengths = {} if "action_masks" in changes else {"env_kwargs": {"lengths": [9, 14]}}
    network = save_run(**changes, **lengths)
    assert main(["export", "run"]) == 0
    session = onnxruntime.InferenceSession("run/policy.onnx")

    def step(seen, state):
        feed = {"obs": seen.obs, "prev_action": seen.prev_action, "prev_reward": seen.prev_reward}
        feed |= {"state": state} | (
            {} if seen.action_mask is None else {"action_mask": seen.action_mask}
        )
        action, q, state = session.run(["action", "q", "next_state"], feed)
        assert np.array_equal(action, q.argmax(1))
        return q, state

    assert len(play(network, step)) > 1
    assert str(Path(drqn.__file__).parent).encode() not in Path("run/policy.onnx").read_bytes()


@pytest.mark.parametrize(
    "changes",
    [
        {"core": "qmdp", "algorithm": "policy-gradient"},
        {"core_window": 3, "frame_stack": 3},
        {"core": "none"},
        {"core": "lru+phases+taken,attention(cache=2)", "memoryless_head": True},
        NOISE | {"encoder": "conv", "frame_stack": 2},
        NOISE | {"encoder": "own_parts:Projected", "core": "own_parts:Leaky"},
        NOISE | {"encoder": "resnet18", "resnet_pool": True, "store_features": True},
        NOISE | {"encoder": "resnet18", "resnet_int8": True, "resnet_channels": 4},
        NOISE | {"encoder": "resnet18", "resnet_int8": True, "store_features": True},
        NOISE | RESNET | {"encoder": "resnet18", "store_features": True, "frame_stack": 2},
    ],
    ids=str,
)
def test_the_delivered_step_gives_the_actors_values(changes):
    network = save_run(**changes, env_kwargs={"lengths": [3, 8]})
    pure = OneStep(open_run("run", "latest").network())

    def step(seen, state):
        inputs = seen.obs, seen.prev_action, seen.prev_reward, state
        return (part.numpy() for part in pure(*map(torch.from_numpy, inputs)))

    assert play(network, step)


def test_evaluation_scores_the_actions_that_a_loaded_policy_takes(monkeypatch):
    stored = {"encoder": "resnet18", "store_features": True, "precision": "auto"}
    save_run(without_a_favourite, **PONG | RESNET | stored)
    policy, choose, actions = drqn.load_policy("run"), Agent.choose, []

    def spy(agent, seen, *rest):
        choice = choose(agent, seen, *rest)
        actions.append((choice.actions[0], policy.act(seen.obs[0, ..., 0], seen.prev_reward[0])))
        return choice

    monkeypatch.setattr(Agent, "choose", spy)
    drqn.evaluate("run", episodes=1, epsilon=0)
    scored, delivered = zip(*actions, strict=True)
    assert scored == delivered
    assert len(scored) > 500
    assert len(set(scored)) > 2


def test_predict_plays_a_batch_whose_episodes_start_at_different_times(recall):
    policy = drqn.load_policy(recall)
    makers = [lambda: gymnasium.make("toy_envs:Recall-v0", delay=2)] * 3
    envs = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode="SameStep")
    (obs, _), state, starts, score = envs.reset(seed=0), None, np.ones(3, bool), 0
    for t in range(31):
        actions, state = policy.predict(obs, state, starts, reward=np.zeros(3))
        obs, rewards, starts, _, _ = envs.step(actions)
        score += rewards
        if t == 0:
            starts = np.array([False, True, False])
            obs, _ = envs.reset(options={"reset_mask": starts})
    assert score.tolist() == [10, 10, 10]
    action, state = policy.predict(3)  # an episode's first step has no reward yet
    assert action.shape == ()
    with pytest.raises(drqn.DrqnError, match="pass it as `reward`"):
        policy.predict(4, state)


def test_wiping_memory_leaves_the_score_of_chance(recall, capsys):
    assert main(["eval", recall, "--wipe-memory", "--episodes", "200", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["return_mean_with_memory"] > 0.98
    assert result["return_mean"] == pytest.approx(0.25, abs=0.1)


def test_the_best_checkpoint_outlasts_worse_ones_and_a_resume():
    network, folder = save_run(), RunFolder("run")
    header = folder.latest_checkpoint().header
    for steps, score in enumerate([None, 2.0, 5.0, 3.0, None, 4.0], start=1):
        scored = Header(header.settings, header.spaces, Progress(steps), score)
        Saver(folder, None, keeps_best=True).save(Checkpoint(scored, online_tensors(network)))
    assert drqn.evaluate("run", episodes=1, checkpoint="best").env_steps == 3
    assert drqn.evaluate("run", episodes=1).env_steps == 6


def test_a_film_shows_the_true_screen_beside_the_flicker():
    save_run(**PONG, eval_max_steps=5)
    assert main(["eval", "run", "--episodes", "1", "--video", "a.mp4", "--video-steps", "40"]) == 0
    with av.open("a.mp4") as film:
        frames = np.array([frame.to_ndarray(format="gray") for frame in film.decode(video=0)])
    screen, seen = (frames[:, 100:140, left : left + 40].mean((1, 2)) for left in (70, 280))
    assert len(frames) == 40
    assert screen.min() > 40
    assert 10 < (seen < 20).sum() < 30


def test_the_filmed_screen_is_of_the_game_that_the_agent_plays():
    settings = small(**PONG)
    camera, rng = RenderingEnv(find_env(settings.env), settings, False), np.random.default_rng(0)
    camera.reset(np.array([3]))
    for _ in range(200):
        camera.step(rng.integers(6, size=1))
        grey = np.array(Image.fromarray(camera.render()).convert("L").resize((84, 84), 4), int)
        assert np.abs(grey - camera.clear[..., 0]).max() < 60  # a paddle or the ball would differ


def test_a_gif_ends_with_its_episode():
    save_run(env="drqn/Gridworld-v0")
    drqn.evaluate("run", episodes=1, video="a.GIF")
    assert Image.open("a.GIF").n_frames == 50
