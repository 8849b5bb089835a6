"""The machine changes a run's speed, and nothing that it learns a step."""

from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from unittest import mock

import pytest
import torch

import drqn
from drqn import presets
from drqn.distributed.runner import step_if_ready
from drqn.learner import learner
from drqn.replay_server.rate_limiter import RateLimiter
from drqn.runs.config import read_config
from drqn.training import resources
from drqn.training.resolve import resolve
from drqn.training.sizing import divide_cpus

DEFAULTS = ["CartPole-v1", "toy_envs:Noise-v0", "ALE/Breakout-v5"]
HOSTS = list(product([2, 16, 64, 256], ["cpu", "cuda"]))


@cache
def request_for(name, device):
    preset, given = (name, {}) if name in presets.FILES else (None, {"env": name})
    with (
        mock.patch("drqn.training.device.choose_device", return_value=torch.device(device)),
        mock.patch("drqn.actors.profile.STEPS", 32),
    ):
        return resolve(preset, None, given)


def fitted(name, cpus, device, step_seconds=None, **changes):
    """On a host with 4 GB for each CPU, and room for 14 actors."""
    request = request_for(name, device)
    found = replace(request.profile, step_seconds=step_seconds or request.profile.step_seconds)
    with (
        mock.patch("joblib.cpu_count", return_value=cpus),
        mock.patch("psutil.cpu_count", return_value=cpus),
        mock.patch.multiple(
            resources,
            usable_memory=lambda: max(12, 4 * cpus) * 10**9,
            choose_device=lambda _: torch.device(device),
        ),
    ):
        settings = replace(request.settings, **changes)
        return resources.allocate(replace(request, settings=settings, profile=found)).settings


def learning(settings):
    """All that decides what is learned a step, with how far actors may run ahead."""
    lead = RateLimiter(settings, 0, 0).allowance(can_sample=False)
    return replace(settings, num_actors=0, store_features=False), lead


@pytest.mark.parametrize("name", [*presets.FILES, *DEFAULTS])
def test_every_host_and_count_of_actors_gets_the_same_algorithm(name):
    expected = learning(fitted(name, 2, "cpu"))
    for (cpus, device), asked in product(HOSTS, [0, 1, 3, 14]):
        settings = fitted(name, cpus, device, num_actors=asked)
        assert learning(settings) == expected
        assert 1 <= settings.num_actors <= (asked or cpus)
        shares = [settings.envs_of(actor) for actor in range(settings.num_actors)]
        assert all(shares)
        assert sorted(env for share in shares for env in share) == list(range(settings.num_envs))


@pytest.mark.parametrize(
    ("name", "step_seconds", "actors"),
    [
        ("pong", 3e-4, 20),  # each gets a millisecond of emulation for a forward pass
        ("drqn-random", 3e-4, 4),  # a thousand updates a second pay for only 4,000 steps
        ("CartPole-v1", 2e-5, 2),
        ("CartPole-v1", 1e-2, 64),  # a slow simulator gets a process for each copy
    ],
)
def test_a_large_host_starts_only_the_actors_that_the_run_can_use(name, step_seconds, actors):
    assert fitted(name, 256, "cuda", step_seconds).num_actors == actors


@pytest.mark.parametrize(
    ("cpus", "on_gpu", "expected"), [(1, True, (1, 1)), (16, True, (14, 1)), (1, False, (1, 1))]
)
def test_the_number_of_actors_fits_the_usable_cpus(monkeypatch, cpus, on_gpu, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: cpus)
    assert divide_cpus(on_gpu, images=True) == expected


def test_actors_beyond_the_environments_are_not_started_and_the_user_hears_of_it(capsys):
    assert fitted("qmdp", 256, "cpu", num_actors=200).num_actors == 16
    assert "Starting 16 of the 200 actors" in capsys.readouterr().err


@pytest.mark.parametrize(("actors", "total"), [(3, 24), (0, 64)])
def test_envs_per_actor_multiplies_only_a_count_that_the_user_gave(actors, total):
    assert fitted("pong", 256, "cuda", num_actors=actors, envs_per_actor=8).num_envs == total


def test_a_run_records_its_environments_but_not_a_count_that_the_machine_chose():
    brief = {"env": "CartPole-v1", "serial": True, "eval_episodes": 0, "run_dir": "run"}
    drqn.train(**brief, envs_per_actor=5, total_steps=1)
    saved = read_config(Path("run/config.toml")).settings
    assert (saved["num_envs"], saved["num_actors"], saved.get("envs_per_actor")) == (5, 0, None)


def test_weights_are_delivered_every_few_updates_however_long_their_interval(make_rig, monkeypatch):
    monkeypatch.setattr(learner, "MOST_LAG", 3)
    rig = make_rig(weight_interval=10**6)
    role, versions = rig.learner(), set()
    for _ in range(9):
        rig.play()
        step_if_ready(role)
        versions.add(rig.actors[0].report().weights_version)
    assert versions == {0, 1, 4, 7}
