"""Bad input ends in one sentence, with nothing started and nothing written."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import save_file

from drqn.cli.main import main

CART = "train --env CartPole-v1"


@pytest.fixture
def refusal(capsys):
    def refuse(command):
        files, processes = set(Path().rglob("*")), psutil.Process().children()
        assert main(shlex.split(command)) == 1
        assert set(Path().rglob("*")) == files
        assert psutil.Process().children() == processes
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refuse


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train --env ALE/Pnog-v5", "did you mean ALE/Pong-v5?"),
        ("train --env cartpole-v1", "did you mean CartPole-v1?"),
        ("train --env missing_module:Maze-v0", "No module named 'missing_module'"),
        ("train --env Pendulum-v1 --action-bins 1", "--action-bins must be"),
        ("train pong-cup", "did you mean pong-cpu?"),
        ("train --learing-rate 1", "did you mean --learning-rate?"),
        ("train --batch-size", "--batch-size: expected one argument"),
        ("train --flicker 1.5", "--flicker must be a number from 0 to 1"),
        ("train --gamma nan", "--gamma must be a number"),
        ("train --total-steps 1,000", "--total-steps must be a whole number"),
        ("train --total_steps 1e999999999", "--total-steps must be a whole number"),
        ("train --batch-size 2.5", "--batch-size must be a whole number"),
        ("train --max-time soon", "90s, 10m or 2h"),
        ("train --core rnn", "one of lstm, gru, lru, phases"),
        ("train --config nowhere.toml", "nowhere.toml"),
        ("train --n-step 3", "--n-step would be ignored: it applies only with --returns n-step"),
        ("train --encoder nature --fine-tune", "--fine-tune would be ignored"),
        ("train --window-start carried --burn-in 4", "--burn-in would be ignored"),
        ("train --window-start carried --sampling prioritized", "--sampling would be ignored"),
        ("train qmdp --replay-ratio 4", "applies only with --algorithm q-learning"),
        ("train qmdp --epsilon-end 0.1", "--epsilon-end would be ignored"),
        ("train qmdp-gru --planner fib", "applies only with --core qmdp"),
        ("train --no-resnet-int8 --store-features", "--store-features would be ignored"),
        ("train --masked-bytes 20", "applies only with --atari-view ram"),
        ("train bowling-report --shaping assault", "is for ALE/Assault-v5"),
        (f"{CART} --shaping bonus.py", "none, assault, or module:name"),
        (f"{CART} --shaping toy_envs:nothing", "toy_envs has no class or function nothing"),
        ('train gridworld --env-kwargs \'{"view": "wide"}\'', "view must be partial or full"),
        (f"{CART} --sticky 0.25", "--sticky would be ignored"),
        (f"{CART} --encoder nature", "use --encoder mlp"),
        (f"{CART} --env-kwargs '{{\"colour\": 1}}'", "colour"),
        (f"{CART} --env-kwargs colour=1", "a JSON object"),
        (f"{CART} --replay-steps 1e12", "lower --replay-steps"),
        (f"{CART} --replay-bytes 900TB", "is more than the"),
        (f"{CART} --replay-steps 10", "--replay-steps must be at least"),
        (f"{CART} --replay-bytes 1kB", "--replay-bytes must be at least"),
        (f"{CART} --batch-size 8192 --trace-length 4096 --hidden-size 8192", "lower --batch-size"),
        (f"{CART} --device cuda:99", "--device cuda:99 is not available"),
        (f"{CART} --redis-url localhost:6379", "--redis-url must look like"),
        ("train --resnet-weights gone.safetensors", "gone.safetensors does not exist"),
        ("train --env toy_envs:Fragile-v0 --env-kwargs '{\"steps\": 0}'", "the boiler burst"),
        (
            'train --env toy_envs:Fragile-v0 --env-kwargs \'{"steps": 3, "how": "nan"}\'',
            "not finite",
        ),
        (f"{CART} --address ray://head:10001", "--address must be auto or HOST:PORT"),
        (f"{CART} --address auto --serial", "--address would be ignored"),
        ("train qmdp --save-replay", "--save-replay would be ignored"),
        ("scale gridworld --actors 1 0", "--actors must be a whole number"),
        ("scale gridworld --actors 1 --max-time 1m", "--max-time would be ignored"),
        ("bench gridworld --serial", "--serial would be ignored"),
        ("bench gridworld --measure never", "--measure must be"),
        ("scale r2d2 --actors 1 2 --envs-per-actor 1", "cannot span the ladder"),
        ("scale qmdp --actors 8 --num-envs 4", "need a --num-envs of at least as many"),
        (f"{CART} --num-envs 8 --envs-per-actor 4", "not both"),
        ("train --store-features --no-zero-blanks", "needs --no-store-features"),
        ("train --no-resnet-int8 --resnet-components 8", "applies only with --resnet-int8"),
        (f"{CART} --wrappers 'TimeLimit(print(1))'", "with literal arguments"),
        (f"{CART} --wrappers TimeLimt", "no class or function TimeLimt"),
        (f"{CART} --action-masks", "gives no mask"),
        (f"{CART} --encoder conv", "finds no picture"),
        (f"{CART} --encoder own_parts:normalised", "has BatchNorm1d"),
        (f"{CART} --core own_parts:Misshapen", "must have the shapes"),
        (f"{CART} --core __main__:Core", "cannot import from __main__"),
        ('check-env toy_envs:Sampled --env-kwargs \'{"action": "huge"}\'', "2**62 combinations"),
        (
            'check-env toy_envs:Sampled --env-kwargs \'{"observation": "sequence"}\'',
            "no fixed size",
        ),
        ("sweep gridworld --core lstm rnn", "--core must be"),
        ("sweep gridworld --core lstm gru --planner fib", "--planner would be ignored"),
        ("sweep gridworld --seeds 1e4 --gamma 0 1", "over 10,000 cells"),
        ("plot nowhere", "nowhere holds no run"),
        ("plot nowhere --out a.jpg", "--out must end in"),
        ("export nowhere", "nowhere is not a run folder"),
        ("eval nowhere --checkpoint first", "one of latest, best"),
        ("eval nowhere", "nowhere is not a run folder"),
        ("eval nowhere --flicker 0 2", "--flicker must be"),
        ("eval nowhere --episodes 0", "--episodes must be"),
    ],
)
def test_the_sentence_names_the_cause(refusal, command, words):
    assert words in refusal(command)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("gama = 0.9", "In c.toml: There is no setting --gama; did you mean --gamma?"),
        ("seed = 1\nSeed = 2", "--seed is given twice"),
        ("seed = true", "--seed must be a whole number"),
        ("core = lstm", "line 1"),
        ("n_step = 3", "--n-step would be ignored"),
        ("format_version = 4", "needs a newer drqn"),
        pytest.param("#" * 2_000_000, "over 1 MB", id="huge"),
    ],
)
def test_a_wrong_config_names_the_fault(refusal, content, words):
    Path("c.toml").write_text(content)
    assert words in refusal("train --config c.toml")


def test_an_unreachable_redis_is_named_without_its_password(refusal):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        line = refusal(f"{CART} --redis-url redis://:hunter2@{place}")
    assert f"Could not use Redis at {place}" in line
    assert "hunter2" not in line


def test_an_unreachable_cluster_is_refused_at_once(refusal):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"Ray cluster at --address {place}" in refusal(f"{CART} --address {place}")


def test_an_unreachable_hub_is_one_sentence_without_retries():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HUB_CACHE": "empty"}
        command = [sys.executable, "-m", "drqn", "train"]
        ended = subprocess.run(
            command, env=os.environ | hub, capture_output=True, text=True, timeout=120
        )
    (line,) = ended.stderr.splitlines()
    assert "give --resnet-weights a local .safetensors file" in line


def test_weights_that_are_pickled_or_of_another_model_are_refused(refusal):
    torch.save({}, "pickled.pth")
    save_file({"weight": torch.zeros(1)}, "other.safetensors")
    assert "never loaded" in refusal("train --resnet-weights pickled.pth")
    assert "ResNet-18's weights" in refusal("train --resnet-weights other.safetensors")


def test_a_folder_with_someone_elses_files_is_left_alone(refusal):
    Path("metrics.jsonl").write_text("precious")
    assert "would overwrite metrics.jsonl" in refusal(f"{CART} --run-dir .")
