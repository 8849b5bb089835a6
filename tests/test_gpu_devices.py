"""Every update stays on the GPU and never waits for it, as tensors without numbers show."""

from functools import cache
from unittest import mock

import pytest
import torch
from fake_cuda import CUDA, OnlyOnDevice, fake_cuda
from recipes import RECIPES, recipe

from drqn.actors.environments.factory import find_env
from drqn.actors.profile import profile_env
from drqn.common.config.settings import Settings
from drqn.common.networks.cores.base import Packing
from drqn.common.networks.network import CPU
from drqn.common.networks.storage import chunk_spec
from drqn.common.networks.weights import acting_weights
from drqn.learner.batch import Batch, Rows
from drqn.learner.losses import base
from drqn.learner.update import Update

HOPPER, TURING = (9, 0), (7, 5)


@cache
def spaces_of(env, atari_view):
    settings = Settings(env=env, atari_view=atari_view, action_masks=True)
    return profile_env(find_env(env), settings, steps=1).spaces


def batch_on_device(network):
    settings = network.settings
    spec = chunk_spec(network.spaces, settings, network.core)
    spaces = spec.spaces
    size, length = settings.batch_size, settings.trace_length
    size, windows = (1, 2) if settings.packs else (size, size)

    def empty(*shape, dtype=torch.float32):
        return torch.empty(shape, dtype=dtype, device=CUDA)

    def rows(steps):
        frames = empty(64, *spaces.obs_shape, dtype=torch.uint8 if spaces.is_image else None)
        index = empty(steps + settings.frame_stack - 1, size, dtype=torch.int64)
        return Rows(frames, index, empty(steps, size, dtype=torch.int64), empty(steps, size))

    return Batch(
        burn_in=rows(settings.burn_in),
        trace=rows(length + 1),
        packing=Packing(
            *(empty(*shape, dtype=torch.int64) for shape in ([length + 1], [length + 1], [2, 2])),
            resumes=empty(0, dtype=torch.bool),
        ),
        state=empty(windows, spec.state_size),
        starts=empty(windows, dtype=torch.bool),
        burns_in=empty(windows, dtype=torch.bool),
        continues=empty(size * (settings.window_start == "carried"), dtype=torch.bool),
        valid=empty(length, size, dtype=torch.bool),
        terminated=empty(length, size, dtype=torch.bool),
        weight=empty(size),
        extras={name: empty(length, size) for name in spec.row.names[3:]},
        action_mask=empty(
            length + 1, size, spaces.num_actions * settings.action_masks, dtype=torch.bool
        ),
        t=empty(length, size, dtype=torch.int64),
    )


def check_on_fake_cuda(name, capability=HOPPER):
    """Returns the types of each operation's results. Windows are short, since time is unrolled."""
    settings = recipe(name, trace_length=2, burn_in=min(2, recipe(name).burn_in))
    spaces = spaces_of(settings.env, settings.atari_view)
    with fake_cuda(capability):
        update = Update(spaces, settings, CUDA)
        update._lacks_units = bool(update.online.encoder.units)  # as if an input had not moved
        batch = batch_on_device(update.online)
        with OnlyOnDevice() as seen:
            output = update(batch)
            update.average.follow(1)
            update.copy_to_target()
        assert output.shape == (3 + 2 * settings.on_policy + len(batch.weight),)
        named = update.online.named_parameters()
        trained = [(n, w) for n, w in named if w.requires_grad and not n.endswith("units.gain")]
        stepped = {weight for weight, state in update._optimizer.state.items() if state}
        unreached = {name.partition(".")[0] for name, w in trained if w not in stepped}
        assert unreached == ({"history"} if settings.core == "none" else set())
        assert {tensor.device for tensor in update.state()} == {CUDA}
        sent = (acting_weights(update.online, trained) for trained in (True, False))
        assert {t.device for part in (*sent, update.tensors()) for t in part.values()} == {CPU}
    return seen.dtypes


@pytest.mark.parametrize("name", RECIPES)
def test_an_update_stays_on_the_gpu_and_never_waits(name):
    check_on_fake_cuda(name)


@pytest.mark.parametrize(
    ("name", "capability", "dtype"),
    [
        ("pong-cpu", HOPPER, torch.bfloat16),
        ("pong-cpu", TURING, torch.float32),
        ("pong", HOPPER, torch.float32),  # bf16 would round the integer trunk's sums
        ("pong", TURING, torch.float32),
    ],
)
def test_convolutions_take_bf16_only_where_they_may(name, capability, dtype):
    assert check_on_fake_cuda(name, capability)["convolution"] == {dtype}


MEAN = base.mean_of_steps
PLANTED = {
    "left on the CPU": (
        base,
        "mean_of_steps",
        lambda x, batch: MEAN(x * torch.ones(x.shape), batch),
    ),
    "boolean index": (base, "mean_of_steps", lambda x, batch: x[batch.valid].mean()),
    "item": (base, "mean_of_steps", lambda x, batch: x.sum() / int(batch.valid.sum())),
    "copy from the host": (
        *(base, "mean_of_steps"),
        lambda x, batch: MEAN(x, batch) * torch.ones(1).to(x.device)[0],
    ),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_fails_the_check(fault):
    found = "touches the host|different devices|aten.(nonzero|index.Tensor|_local_scalar_dense)"
    with mock.patch.object(*PLANTED[fault]), pytest.raises(Exception, match=found):
        check_on_fake_cuda("vector")
