"""Whole episodes, packed end to end: what is drawn, and that no window reaches into the next."""

from collections import Counter

import pytest
import torch
from rig import batch_builder, observations, online_tensors

from drqn.common.networks.network import CPU
from drqn.common.types import NO_ACTION, SampleRequest
from drqn.learner.batch_builder import chunk_ids
from drqn.learner.update import Update

PACKED = {"window_start": "episode", "batch_steps": 40, "core": "lru+phases+taken"}


def test_a_batch_is_whole_episodes_with_no_padding(make_rig):
    rig = make_rig(**PACKED, env_kwargs={"lengths": [1, 30, 4]}, trace_length=32)
    rig.play()
    for batch in (rig.batch() for _ in range(10)):
        steps, windows = batch.valid.sum(), len(batch.starts)
        assert 40 <= steps < 40 + 30
        assert batch.trace.prev_action.shape == (steps + windows, 1)
        assert (batch.trace.prev_action == NO_ACTION).sum() == batch.terminated.sum() == windows
        assert observations(batch.trace)[:, 0, 2].tolist() == batch.packing.age.tolist()


def test_a_long_episode_is_cut_at_each_trace_and_its_steps_are_equally_likely(make_rig):
    rig = make_rig(**PACKED, env_kwargs={"lengths": [19]}, num_envs=1, replay_steps=100)
    rig.play(3)  # which evicts most of it
    counts = Counter()
    for batch in (rig.batch() for _ in range(150)):
        counts.update(batch.t[batch.valid].tolist())
        assert set(batch.t[batch.packing.rows[0], 0].tolist()) <= {0, 8, 16}
    assert set(counts) == set(range(19))
    assert max(counts.values()) < 1.4 * min(counts.values())


def test_an_episode_that_never_ends_is_drawn_from_while_it_is_evicted(make_rig):
    rig = make_rig(**PACKED, env_kwargs={"lengths": [10**9]}, num_envs=1, replay_steps=64)
    for _ in range(4):
        rig.play()
        batches = [rig.batch() for _ in range(6)]
    assert batches[-1].t[batches[-1].valid].min() >= 4 * 256 - 64 - 8
    assert batches[-1].state.any()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"returns": "n-step", "n_step": 3, "frame_stack": 3, "extra_gammas": (0.5,)},
        {"core": "attention(cache=3),gru", "loss": "munchausen", "time_limits": "terminate"},
    ],
    ids=str,
)
@pytest.mark.parametrize("for_gpu", [False, True])
def test_the_loss_of_a_batch_is_that_of_its_windows_one_by_one(
    make_rig, monkeypatch, changes, for_gpu
):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k))
    task = {"lengths": [1, 13, 4], "rewards": [1, -1, 0], "truncates": bool(changes)}
    rig = make_rig(**PACKED | changes, env_kwargs=task, learning_rate=0.0)
    rig.play()
    update, request = Update(rig.network.spaces, rig.settings, CPU), rig.reader.next_request()
    update.restore(online_tensors(rig.network))

    def total_loss(windows, for_gpu):
        part = SampleRequest(0, 0, windows)
        batch = batch_builder(rig.network, for_gpu).build(part, rig.reader.fetch(chunk_ids(part)))
        return update(batch)[0].item() * part.loss_steps

    alone = sum(total_loss([window], False) for window in request.windows)
    assert total_loss(request.windows, for_gpu) == pytest.approx(alone, rel=1e-4)
