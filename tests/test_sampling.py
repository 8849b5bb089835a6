"""The index and the samplers, without Redis."""

from collections import Counter
from itertools import chain, zip_longest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig import small

from drqn.common.registry import load_part
from drqn.common.types import ChunkHeader, Ending
from drqn.replay_server.index import EpisodeIndex
from drqn.replay_server.sum_tree import SumTree


class Replay:
    def __init__(self, max_steps=10**9, **changes):
        self.settings = small(**changes)
        self.length = self.settings.chunk_length
        self.index = EpisodeIndex(self.length, max_steps, 10**12, self.settings.frame_stack - 1)
        self.sampler = load_part(self.settings.parts.sampler)(
            self.settings, np.random.default_rng(0)
        )
        self.held = set()

    def chunks(self, name, steps, ending=Ending.TERMINATED):
        for position, start in enumerate(range(0, steps + 1, self.length)):
            rows, last = min(self.length, steps + 1 - start), start + self.length > steps
            yield ChunkHeader((0, 0, name), position, rows, 1, ending if last else Ending.RUNNING)

    def insert(self, header):
        chunk_id = (header.episode[2], header.position)
        self.held.add(chunk_id)
        self.sampler.extended(self.index.add(chunk_id, header))
        for episode, position, evicted in self.index.evict():
            self.sampler.evicted(episode, position)
            self.held.remove(evicted)

    def add(self, *episode):
        for header in self.chunks(*episode):
            self.insert(header)

    def loss_steps(self, window):
        name, position = window.chunk_ids[0]
        first = position * self.length + window.offset + window.burn_in
        return [(name, t) for t in range(first, first + window.steps)]

    def draw_names(self):
        return [window.chunk_ids[0][0] for window in self.sampler.draw()[0]]


@given(st.lists(st.tuples(st.integers(0, 300), st.sampled_from([0, 1, 5])), max_size=600))
def test_the_tree_draws_like_a_plain_dictionary(changes):
    tree, plain, rng = SumTree(), {}, np.random.default_rng(0)
    for item, weight in [(item, 1) for item in range(100)] + changes:
        plain[item] = weight
        tree.put(item, weight) if weight else tree.discard(item)
        if item % 50 == 0 and len(tree):
            assert all(plain[drawn] for drawn in tree.draw(20, rng))
    drawn = Counter(tree.draw(20_000, rng))
    total = sum(plain.values())
    assert {item for item, weight in plain.items() if weight} == set(drawn)
    assert max(abs(drawn[item] / 20_000 - plain[item] / total) for item in plain) < 0.006


def test_the_tree_keeps_its_proportions_with_three_levels():
    tree = SumTree()
    for item in range(10_000):
        tree.put(item, 1.0)
    tree.put(9_000, 9_999.0)
    assert tree.draw(4000, np.random.default_rng(0)).count(9_000) == pytest.approx(2000, rel=0.05)


@pytest.mark.parametrize("window_start", ["stored", "zero"])
@pytest.mark.parametrize("trace_length", [1, 8, 80])
def test_every_step_can_reach_the_loss_despite_a_long_burn_in(window_start, trace_length):
    replay = Replay(
        window_start=window_start, burn_in=40, trace_length=trace_length, batch_size=4000
    )
    lengths = [1, 5, 40, 41, 130]
    for steps in lengths:
        replay.add(steps, steps)
    reached = {step for window in replay.sampler.draw()[0] for step in replay.loss_steps(window)}
    assert reached == {(steps, t) for steps in lengths for t in range(steps)}


@given(
    window_start=st.sampled_from(["stored", "zero", "carried"]),
    burn_in=st.integers(0, 20),
    trace_length=st.integers(1, 40),
    lengths=st.lists(st.integers(1, 150), min_size=1, max_size=6),
    max_steps=st.integers(50, 500),
    seed=st.integers(0, 100),
)
def test_windows_hold_only_stored_rows_of_one_episode(
    window_start, burn_in, trace_length, lengths, max_steps, seed
):
    burn_in *= window_start != "carried"
    replay = Replay(
        max_steps, window_start=window_start, burn_in=burn_in, trace_length=trace_length
    )
    waiting = [list(replay.chunks(name, steps)) for name, steps in enumerate(lengths)]
    rng = np.random.default_rng(seed)
    while waiting := [chunks for chunks in waiting if chunks]:
        replay.insert(waiting[rng.integers(len(waiting))].pop(0))
        assert replay.index.steps <= max_steps
        for window in replay.sampler.draw()[0] if replay.sampler.ready else []:
            name, last = replay.loss_steps(window)[-1]
            first = window.chunk_ids[0][1]
            assert window.chunk_ids == [
                (name, p) for p in range(first, (last + 1) // replay.length + 1)
            ]
            assert replay.held.issuperset(window.chunk_ids)
            ends = last + 1 == lengths[name]
            assert (window.ending == Ending.TERMINATED) == ends
            assert window.steps == trace_length or ends


def test_a_running_episode_can_be_sampled_as_soon_as_it_holds_a_window():
    replay = Replay(burn_in=4, trace_length=8)
    first, second, *_ = replay.chunks(0, 1000)
    replay.insert(first)
    assert not replay.sampler.ready
    replay.insert(second)
    assert {(w.burn_in, w.steps) for w in replay.sampler.draw()[0]} == {(0, 8), (4, 8)}


def test_uniform_sampling_gives_steps_of_short_and_long_episodes_the_same_chance():
    replay = Replay(batch_size=20_000)
    replay.add(0, 3)
    replay.add(1, 70)
    counts = Counter(step for w in replay.sampler.draw()[0] for step in replay.loss_steps(w))
    assert len(counts) == 73
    assert max(counts.values()) / min(counts.values()) < 1.15


def test_finished_episodes_are_evicted_whole_and_an_endless_one_by_its_oldest_chunks():
    replay = Replay(max_steps=100)
    for name in range(3):
        replay.add(name, 40)
    assert replay.index.steps == 80
    assert {name for name, _ in replay.held} == {1, 2}
    replay.add(9, 799, Ending.RUNNING)
    assert replay.held == {(9, position) for position in range(88, 100)}


def test_priorities_set_the_odds_and_importance_weights_undo_them():
    replay = Replay(
        sampling="prioritized", priority_exponent=0.5, importance_exponent=0.6, batch_size=4000
    )
    replay.add(0, 3)
    replay.add(1, 3)
    windows, reprioritize = replay.sampler.draw()
    reprioritize([(1.0, 9.0)[window.chunk_ids[0][0]] for window in windows])
    windows, _ = replay.sampler.draw()
    assert np.mean([window.chunk_ids[0][0] for window in windows]) == pytest.approx(0.75, abs=0.02)
    weights = {window.chunk_ids[0][0]: window.weight for window in windows}
    assert weights == pytest.approx({0: 1.0, 1: 3**-0.6})


def test_windows_stored_before_the_first_update_are_not_left_behind():
    replay = Replay(sampling="prioritized", batch_size=1)
    for name in range(10):
        replay.add(name, 3)
    replay.sampler.draw()[1]([0.5])
    assert len({name for _ in range(200) for name in replay.draw_names()}) == 10


def test_a_late_priority_neither_revives_its_window_nor_touches_another():
    replay = Replay(max_steps=6, sampling="prioritized", batch_size=2000)
    replay.add("X", 3)
    _, reprioritize = replay.sampler.draw()
    replay.add("Y", 3)
    replay.add("Z", 3)
    reprioritize([1000.0] * 2000)
    drawn = Counter(replay.draw_names())
    assert set(drawn) == {"Y", "Z"}
    assert drawn["Y"] == pytest.approx(1000, rel=0.1)


def test_carried_windows_walk_an_episode_from_start_to_end():
    replay = Replay(window_start="carried", trace_length=20, batch_size=1)
    replay.add(0, 50)
    windows = [replay.sampler.draw()[0][0] for _ in range(4)]
    walked = [(replay.loss_steps(w)[0][1], w.steps, w.continues) for w in windows]
    assert walked == [(0, 20, False), (20, 20, True), (40, 10, True), (0, 20, False)]


@pytest.mark.parametrize("window_start", ["stored", "zero", "carried"])
def test_no_stack_of_frames_reaches_into_an_evicted_chunk(window_start):
    replay = Replay(max_steps=200, window_start=window_start, frame_stack=10)
    for header in replay.chunks(0, 700, Ending.RUNNING):
        replay.insert(header)
        for window in replay.sampler.draw()[0] if replay.sampler.ready else []:
            assert window.context == min(9, replay.loss_steps(window)[0][1]) <= window.offset
            assert replay.held.issuperset(window.chunk_ids)
    assert replay.sampler.ready


@given(
    st.lists(st.integers(1, 90), min_size=1, max_size=12),
    st.sampled_from([1, 7, 16, 40]),
    st.sampled_from([1, 20]),
)
def test_fresh_windows_use_every_step_once_an_epoch_and_then_leave_replay(lengths, trace, stack):
    replay = Replay(
        algorithm="ppo", ppo_epochs=2, trace_length=trace, batch_size=1, frame_stack=stack
    )
    episodes, used = [replay.chunks(*episode) for episode in enumerate(lengths)], Counter()
    for header in filter(None, chain(*zip_longest(*episodes))):
        replay.insert(header)
        while replay.sampler.ready:
            (window,) = replay.sampler.draw()[0]
            used.update(replay.loss_steps(window))
            for spent in replay.sampler.spent():
                for episode, position, _ in replay.index.drop(*spent):
                    replay.sampler.evicted(episode, position)
    assert used == {(name, t): 2 for name, steps in enumerate(lengths) for t in range(steps)}
    assert replay.index.steps == replay.index.size == 0
