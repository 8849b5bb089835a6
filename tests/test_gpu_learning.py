"""The learner's GPU path with real numbers: on taped graphs, and on a real card if any."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import NamedTuple
from unittest import mock

import pytest
import torch
from recipes import RECIPES, recipe
from rig import batch_builder, online_tensors, opinionated_network, small
from safetensors.torch import load
from taped_graphs import taped_graphs

from drqn.actors.environments.factory import find_env
from drqn.actors.profile import profile_env
from drqn.common.interfaces import WorkReport
from drqn.common.networks.network import CPU, Network
from drqn.common.networks.precision import set_up_gpu
from drqn.common.timers import Stopwatch
from drqn.common.types import Progress, SampleRequest
from drqn.distributed.roles import Inline
from drqn.distributed.runner import step_if_ready
from drqn.learner.batch_builder import chunk_ids
from drqn.learner.graphs import GraphedUpdate
from drqn.learner.learner import Learner
from drqn.learner.prefetch import Prefetcher
from drqn.learner.update import Update
from drqn.runs.monitor import Monitor

UPDATES = 8
SHRUNK = {
    "env_kwargs": {"lengths": [2, 9]},
    "sticky": None,
    "shaping": "none",
    "hidden_size": 16,
    "resnet_layers": 1,
    "batch_size": 2,
    "trace_length": 4,
    # All that moves from update to update, and that a capture could freeze.
    "lr_schedule": "linear",
    "lr_factor": 0.1,
    "total_steps": 10**9,
    "target_interval": 3,
    "average_updates": 4,
    "weight_interval": 1,
    "num_envs": 2,
    "num_actors": 1,
    "replay_ratio": 0.0,
    "learning_starts": 0,
    "replay_bytes": 10**9,
    "serial": True,
}


class Card(NamedTuple):
    device: torch.device
    tolerance: float  # between graphed and eager updates, as a share of the weights' change

    @contextmanager
    def in_use(self, settings, spaces):
        if self.device == CPU:
            with taped_graphs():
                yield
        else:
            set_up_gpu(settings, spaces, self.device, repeatable=False)
            yield


TAPED, REAL = Card(CPU, 0), Card(torch.device("cuda", 0), 0.05)


@pytest.fixture(params=[TAPED, pytest.param(REAL, marks=pytest.mark.cuda)], ids=["taped", "cuda"])
def card(request):
    return request.param


class Recording(NamedTuple):
    """A few real requests with their chunks, from which any number of learners may learn."""

    network: Network
    requests: list[SampleRequest]
    chunks: dict[bytes, bytes]


@pytest.fixture
def record(make_rig, monkeypatch):
    monkeypatch.setattr("drqn.common.config.settings.ROUND_STEPS", 128)
    monkeypatch.setattr("drqn.actors.profile.STEPS", 8)  # as many frames as calibration needs

    def record(name, **changes):
        full = recipe(name)
        pictures = full.env.startswith(("ALE/", "drqn/GridworldPixels")) and full.encoder != "mlp"
        task = {"env": "toy_envs:Noise-v0" if pictures else "toy_envs:Stamped-v0"}
        if full.env.startswith("toy_envs"):
            task = {"env_kwargs": {}}
        shrunk = SHRUNK | task | {"burn_in": min(2, full.burn_in)} | changes
        rig = make_rig(**asdict(recipe(name, **shrunk)))
        rig.play()
        requests, chunks = [], {}
        for number in range(1, UPDATES + 1):
            request = rig.reader.next_request()
            requests.append(
                SampleRequest(request.serial, number * 10**9 // UPDATES, request.windows)
            )
            chunks |= zip(chunk_ids(request), rig.reader.fetch(chunk_ids(request)), strict=True)
            rig.reader.update_priorities(request, [1.0] * len(request.windows))
            step_if_ready(rig.server)
        return Recording(rig.network, requests, chunks)

    return record


class Learned(NamedTuple):
    changes: dict[str, torch.Tensor]  # of the online, target and average weights
    published: torch.Tensor
    losses: list[float]
    priorities: list[list[float]]
    graphs: GraphedUpdate


def learn(recording, device, graphs=True, **changes):
    """By the real learner, with its prefetch thread and pinned batches."""
    network, requests, replay, sink = (
        recording.network,
        iter(recording.requests),
        mock.Mock(),
        mock.Mock(),
    )
    settings = replace(network.settings, **changes)
    replay.next_request = lambda: next(requests, None)
    replay.fetch = lambda ids: [recording.chunks[chunk_id] for chunk_id in ids]
    update = Update(network.spaces, settings, device)
    update.restore(online_tensors(network))
    before, launcher = update.tensors(), GraphedUpdate(update, device)
    launcher.gave_way = None if graphs else "Eager, as asked."
    builder = batch_builder(network, for_gpu=True)
    monitor, metrics = Monitor(Progress(), 0), []
    with ThreadPoolExecutor(1) as thread:
        batches = Prefetcher(replay, builder, launcher, lambda: thread)
        learner = Learner(settings, update, Progress(), batches, replay, sink)
        while learner.wait():
            learner.step()
            monitor.absorb([WorkReport(report := learner.report(), 0, 0)])
            metrics += report.metrics
    metrics += learner.report().metrics
    after, changes = load(learner.snapshot()), {}
    for kind in {name.partition("/")[0] for name in after} - {"optimizer"}:
        names = sorted(name for name in after if name.startswith(kind))
        changes[kind] = torch.cat([(after[n].float() - before[n]).flatten() for n in names])
    published = sorted(load(sink.publish.call_args.args[1]).items())
    return Learned(
        changes,
        torch.cat([weight.float().flatten() for _, weight in published]),
        [each["td_loss"] for each in metrics],
        [call.args[1] for call in replay.update_priorities.call_args_list],
        launcher,
    )


def assert_alike(got, expected, tolerance):
    assert len(got.losses) == UPDATES
    pairs = {kind: (got.changes[kind], change) for kind, change in expected.changes.items()}
    pairs |= {n: (getattr(got, n), getattr(expected, n)) for n in Learned._fields[1:4]}
    for name, pair in pairs.items():
        ours, theirs = map(torch.as_tensor, pair)
        assert theirs.any()
        assert (ours - theirs).norm() <= tolerance * theirs.norm(), f"the {name} differ"


def check_graphs(recording, card):
    with card.in_use(recording.network.settings, recording.network.spaces):
        graphed, eager = (learn(recording, card.device, graphs) for graphs in (True, False))
    assert not graphed.graphs.gave_way, "the updates differ"
    assert max(shape.replays for shape in graphed.graphs._recordings.values()) > 1
    assert_alike(graphed, eager, card.tolerance)


@pytest.mark.parametrize("name", RECIPES)
def test_replayed_graphs_learn_as_eager_updates_do(record, card, name):
    check_graphs(record(name), card)


@pytest.mark.parametrize("name", ["pong", "pong-cpu", "float trunk"])
def test_graphed_bf16_losses_follow_eager_fp32_ones_within_five_percent(record, card, name):
    task = {"lengths": [30], "rewards": [0, 1, -1]}
    # Double Q's target jumps when rounding swaps two of the online network's values.
    recording = record(name, env_kwargs=task, batch_size=8, trace_length=8, double_q=False)
    network, expected = recording.network, []
    exact = Update(network.spaces, replace(network.settings, precision="fp32"), CPU)
    exact.restore(online_tensors(network))
    builder = batch_builder(network)
    for request in recording.requests:
        batch = builder.build(
            request, [recording.chunks[chunk_id] for chunk_id in chunk_ids(request)]
        )
        expected.append(exact(batch)[0].item())
    with card.in_use(network.settings, network.spaces):
        got = learn(recording, card.device, lr_schedule="constant", target_interval=100)
    assert got.losses == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(("view", "layers"), [("grey", 2), ("grey", 4), ("rgb", 1)])
@pytest.mark.parametrize("components", [0, 32])
def test_a_gpu_gives_the_very_levels_that_actors_do(card, view, layers, components):
    settings = small(env="ALE/Assault-v5", sticky=0.25, atari_view=view, precision="auto")
    shape = {"resnet_layers": layers, "resnet_components": components}
    settings = replace(settings, encoder="resnet18", resnet_int8=True, **shape)
    with mock.patch("drqn.actors.profile.STEPS", 16):
        acting = opinionated_network(settings)
    frames = torch.from_numpy(profile_env(find_env(settings.env), settings).sample[99::40])
    expected = acting.encoder.stored(frames)
    with card.in_use(settings, acting.spaces):
        learning = Network(acting.spaces, settings, card.device)
        learning.load_state_dict(acting.state_dict())
        assert torch.equal(learning.encoder.stored(frames.to(card.device)).cpu(), expected)
    assert len(expected.unique()) > 50


def test_a_core_that_waits_for_the_device_trains_eagerly_and_says_so(record, card, capsys):
    recording = record("own core", core="own_parts:Waiting")
    with card.in_use(recording.network.settings, recording.network.spaces):
        outcomes = [learn(recording, card.device, graphs) for graphs in (True, False)]
    assert_alike(*outcomes, card.tolerance)
    assert capsys.readouterr().err.count("could not be captured as a CUDA graph") == 1


def test_a_graph_that_disagrees_with_the_eager_update_is_given_up(record, card, capsys):
    recording = record("own core", core="own_parts:Counting")
    with card.in_use(recording.network.settings, recording.network.spaces):
        outcome = learn(recording, card.device)
    assert len(outcome.losses) == UPDATES
    assert outcome.graphs.gave_way
    assert capsys.readouterr().err.count("gave another result as a CUDA graph") == 1


def test_the_stopwatch_of_drqn_bench_does_not_break_a_capture(record, card):
    recording = record("vector")
    with ExitStack() as stack:
        stack.enter_context(card.in_use(recording.network.settings, recording.network.spaces))
        stack.enter_context(watch := Stopwatch(torch.cuda.synchronize))
        stack.enter_context(mock.patch(f"{__name__}.ThreadPoolExecutor", return_value=Inline()))
        assert not learn(recording, card.device).graphs.gave_way
    assert watch.seconds["update"] > 0


STEP = torch.optim.Adam.step


def step_with_a_frozen_rate(optimizer):
    (group,) = optimizer.param_groups
    with mock.patch.dict(group, lr=group["lr"].new_full((), group["lr"].tolist())):
        STEP(optimizer)


def replace_weights(network, weights):
    for name, value in weights.items():
        network.get_parameter(name).data = value.detach().clone()


PLANTED = {
    "frozen rate": ("torch.optim.Adam.step", step_with_a_frozen_rate),
    "replaced target": ("drqn.learner.update.assign", replace_weights),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_fails_the_check(record, fault):
    recording = record("vector")
    with mock.patch(*PLANTED[fault]), pytest.raises(AssertionError, match="differ"):
        check_graphs(recording, TAPED)
