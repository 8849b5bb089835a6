"""Each fast path of the networks against its slow, obvious twin."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import opinionated_network, small
from torch.nn.functional import max_pool2d

from drqn.actors.environments.factory import find_env
from drqn.actors.profile import profile_env
from drqn.common.networks.accelerated import accelerate, condense, repeats
from drqn.common.networks.accelerated.repeats import gather
from drqn.common.networks.build import initial_network
from drqn.common.networks.encoders.int8 import pool_bytes
from drqn.common.networks.network import Network
from drqn.common.types import Spaces
from drqn.learner.unroll import frozen_features, unroll

PONG = {"env": "ALE/Pong-v5", "sticky": 0.25}
QUICK = settings(max_examples=25, deadline=None, derandomize=True)


def distance(got, expected):
    return float((got - expected).detach().norm() / expected.detach().norm())


@QUICK
@given(
    height=st.integers(36, 60),
    width=st.integers(36, 60),
    channels=st.sampled_from([1, 3]),
    sprites=st.integers(0, 60),
    seed=st.integers(0, 99),
)
def test_computing_each_window_once_changes_no_value_or_gradient(
    height, width, channels, sprites, seed
):
    torch.manual_seed(seed)
    network = accelerate(Network(Spaces((height, width, channels), 2), small(encoder="nature")))
    encoder = network.encoder
    for conv in encoder.trainable.convs:
        torch.nn.init.normal_(conv.bias)
    frames = torch.zeros(6, height, width, channels, dtype=torch.uint8)
    frames.view(-1)[torch.randint(frames.numel(), (sprites,))] = 200
    features = encoder.frozen(torch.cat([frames, frames.roll(8, 2)]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "MOST_WORK", np.inf)
        condensed = condense(network, features)
    assert isinstance(condensed, repeats.Repeats)
    fast, plain = encoder.trainable(condensed), encoder.trainable(features)
    weights, direction = list(encoder.trainable.parameters()), torch.randn_like(plain)
    ours, theirs = ([y, *torch.autograd.grad(y, weights, direction)] for y in (fast, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_pictures_without_repeats_take_the_plain_layers():
    network = accelerate(Network(Spaces((84, 84, 1), 2), small(encoder="nature")))
    features = network.features(torch.randint(256, (8, 84, 84, 1), dtype=torch.uint8))
    assert condense(network, features) is features


def test_a_row_that_is_looked_up_often_gets_all_its_gradient_in_bf16():
    table = torch.ones(3, 8, dtype=torch.bfloat16, requires_grad=True)
    gather(table, torch.tensor([[0, 0, 0, 2]]).repeat(1024, 1)).sum().backward()
    assert table.grad[:, 0].tolist() == [3072, 0, 1024]  # adding in bf16 would stop at 256


def test_a_batch_of_pong_takes_the_shortcuts_and_has_the_plain_values_and_gradients(make_rig):
    rig = make_rig(**PONG, flicker=0.5, encoder="nature", hidden_size=512, num_envs=2)
    rig.play(2)
    batch, plain = rig.batch(), rig.network
    fast = accelerate(deepcopy(plain))
    assert isinstance(frozen_features(fast, batch).trace, repeats.Repeats)
    assert type(fast.core) is not type(plain.core)

    def values_and_gradients(network):
        q = unroll(network, batch, frozen_features(network, batch), None).action_values
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        return [q, *torch.autograd.grad(q.square().sum(), weights)]

    ours, theirs = map(values_and_gradients, (fast, plain))
    assert max(map(distance, ours, theirs)) < 1e-3


@QUICK
@given(height=st.integers(1, 9), width=st.integers(1, 9))
def test_pooling_bytes_is_torchs_pooling(height, width):
    maps = torch.randint(256, (2, height, width, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    assert torch.equal(pool_bytes(maps).float(), max_pool2d(maps.float(), 3, 2, 1))


def rounded_stages(**changes):
    chosen = small(**PONG, encoder="resnet18", resnet_int8=True, **changes)
    frames = profile_env(find_env(chosen.env), replace(chosen, seed=1)).sample[99::40]
    return opinionated_network(chosen).encoder, torch.from_numpy(frames)


@pytest.mark.parametrize(("view", "layers"), [("grey", 2), ("grey", 4), ("rgb", 1)])
def test_the_integer_trunk_follows_the_one_in_floats(view, layers):
    encoder, frames = rounded_stages(atari_view=view, resnet_layers=layers)
    normalize, trunk = list(encoder.frozen.children())[:2]
    maps = trunk(normalize(torch.cat([encoder.frozen.background[None], frames])))
    exact, features = (maps[1:] - maps[0]).permute(0, 2, 3, 1).flatten(1), encoder.frozen(frames)
    assert 0.01 < distance(features, exact) < 0.3
    assert torch.equal(encoder.from_stored(encoder.stored(frames)), features)
    assert not encoder.frozen(encoder.frozen.background[None]).any()


@pytest.mark.parametrize("seen", [0, 3], ids=["no frame", "a still one"])
def test_components_are_usable_though_random_play_showed_nothing_that_moves(seen):
    chosen = small(encoder="resnet18", resnet_int8=True, resnet_components=32)
    still = np.full((seen, 84, 84, 1), 90, np.uint8)
    network = initial_network(Spaces((84, 84, 1), 2), chosen, still)
    frame = network.encoder.frozen.background[None].clone()
    frame[0, 40:48, 40:42] = 250
    assert 5 < network.encoder.frozen.levels(frame).abs().max() < 127


def test_a_quarter_of_the_components_hold_most_of_what_moves_in_other_frames():
    (whole, frames), (reduced, _) = rounded_stages(), rounded_stages(resnet_components=32)
    cells, kept = whole.frozen(frames).view(-1, 128), reduced.frozen(frames).view(-1, 32)
    rebuilt = kept @ torch.linalg.lstsq(kept, cells).solution
    assert distance(rebuilt, cells) < 0.45  # 32 of the channels themselves would leave 0.6
    assert not reduced.frozen(reduced.frozen.background[None]).any()
