"""What the roles find in Redis and on disk after a fault, stepped by hand."""

from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
import redis
import torch
from rig import observations

from drqn.common.errors import DrqnError
from drqn.common.types import ChunkHeader, Ending, Progress, SampleRequest, WindowRef
from drqn.distributed.roles import make_actor, make_replay_server
from drqn.distributed.runner import step_if_ready
from drqn.replay_server.archive import export_replay, import_replay
from drqn.replay_server.monitor import Health
from drqn.replay_server.reader import ReplayReader
from drqn.replay_server.store import Key


def regroup(rig):
    rig.spec = replace(
        rig.spec, before=rig.server.report().progress, generation=rig.spec.generation + 1
    )
    rig.server = make_replay_server(rig.spec)
    rig.reader = ReplayReader(rig.store, rig.settings, rig.spec.generation)
    step_if_ready(rig.server)


def assert_consecutive(batch):
    for place, steps in enumerate(batch.valid.sum(0)):
        rows = observations(batch.trace)[: steps + 1, place]
        assert rows.diff(dim=0).tolist() == [[0, 0, 1]] * (len(rows) - 1)


def test_a_new_server_has_the_old_ones_replay_and_counters(make_rig):
    rig = make_rig(replay_steps=600, learning_starts=10**6)
    rig.play(6)
    old = rig.server.report()
    regroup(rig)
    new = rig.server.report()
    assert (new.progress.env_steps, new.progress.episodes, new.stored_steps) == (1536, 216, 595)
    assert (old.progress.episodes, old.stored_steps) == (216, 595)


def test_a_new_learner_continues_no_walk_whose_state_died_with_the_old_one(make_rig):
    rig = make_rig(window_start="carried", env_kwargs={"lengths": [100]})
    rig.play()
    assert [rig.batch().continues.any() for _ in range(2)] == [False, True]
    regroup(rig)
    assert [rig.batch().continues.any() for _ in range(2)] == [False, True]


def test_no_window_spans_a_gap_in_an_episode(make_rig):
    rig = make_rig(env_kwargs={"lengths": [200]}, window_start="zero", learning_starts=1000)
    rig.play(3)
    entries = rig.store.redis.xrange(rig.store.key(Key.HEADERS))
    rig.store.redis.xdel(rig.store.key(Key.HEADERS), *(name for name, _ in entries[8:12]))
    regroup(rig)
    rig.play()
    for _ in range(20):
        assert_consecutive(rig.batch())


def test_an_emptied_redis_is_noticed_and_takes_no_rounds_until_it_is_opened_again(make_rig):
    rig = make_rig(learning_starts=500)
    rig.play(3)
    assert rig.watch.health() == Health.INTACT
    rig.store.clear()
    with pytest.raises(redis.ResponseError, match="lost this run"):
        rig.actors[0].step()
    assert rig.watch.health() == Health.EMPTIED
    rig.watch.open(Progress(env_steps=768))
    rig.publish(0)
    regroup(rig)
    rig.actors = [make_actor(rig.spec, 0, attempt=2)]
    rig.play()
    assert rig.reader.next_request() is None
    rig.play()
    assert rig.reader.next_request().env_steps == 768 + 512


@pytest.fixture
def saved(make_rig):
    rig = make_rig(env_kwargs={"lengths": [5, 300]})
    rig.play(20)
    Path("replay").write_bytes(b"".join(export_replay(rig.store)))
    return rig


def reload(make_rig, max_bytes=10**9):
    rig = make_rig(env_kwargs={"lengths": [5, 300]}, learning_starts=1000)
    steps = import_replay(rig.store, Path("replay"), max_bytes, rig.builder._decoder)
    regroup(rig)
    assert rig.server.report().stored_steps == steps
    return rig, steps


def test_saved_replay_comes_back_whole_and_does_not_join_up_with_new_episodes(make_rig, saved):
    rig, steps = reload(make_rig)
    assert steps == saved.server.report().stored_steps
    chunks = (sorted(r.store.redis.hvals(r.store.key(Key.CHUNKS))) for r in (rig, saved))
    assert next(chunks) == next(chunks)
    assert_consecutive(rig.batch())  # at once: it counts towards --learning-starts
    for _ in range(25):
        rig.play()  # episodes with the ids of the saved ones
        assert_consecutive(rig.batch())


def test_a_smaller_replay_takes_the_newest_part_of_a_saved_one(make_rig, saved):
    rig, steps = reload(make_rig, Path("replay").stat().st_size // 2)
    assert 0.25 < steps / saved.server.report().stored_steps <= 0.5
    assert observations(rig.batch().trace)[0, :, 1].min() > 2  # no early episode


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b + 8 * b"\xff"], ids=["cut", "4GB"]
)
def test_a_damaged_replay_gives_the_pages_that_are_whole(make_rig, saved, capsys, damage):
    Path("replay").write_bytes(damage(Path("replay").read_bytes()))
    assert reload(make_rig)[1] > 0.7 * saved.server.report().stored_steps
    assert "replay is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    "message",
    [b"\x80\x04cos\nsystem\n.", ChunkHeader((0, 0, 0), 0, 10**12, 1, Ending.RUNNING)],
    ids=["pickle", "a trillion rows"],
)
def test_a_hostile_header_is_refused(make_rig, message):
    rig = make_rig()
    encoded = message if isinstance(message, bytes) else msgspec.msgpack.encode(message)
    rig.store.post(Key.HEADERS, encoded, keep=9)
    with pytest.raises(DrqnError, match="damaged header"):
        step_if_ready(rig.server)


@pytest.mark.parametrize(
    ("ids", "burn_in", "windows"), [(10**4, 0, 8), (1, 10**12, 8), (1, 0, 999)]
)
def test_a_request_larger_than_a_batch_is_refused(make_rig, ids, burn_in, windows):
    rig = make_rig()
    request = SampleRequest(
        0, 0, windows * [WindowRef(ids * [b"1-1"], 0, burn_in, 8, Ending.RUNNING)]
    )
    rig.store.post(Key.REQUESTS, msgspec.msgpack.encode(request), keep=9)
    with pytest.raises(DrqnError, match="did not make"):
        rig.reader.next_request()


def test_pickled_weights_in_redis_run_nothing(make_rig):
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("touched"),)

    rig = make_rig()
    torch.save(Touch(), "weights")
    rig.store.redis.hset(rig.store.key(Key.WEIGHTS), "trained", Path("weights").read_bytes())
    with pytest.raises(Exception, match="header"):
        rig.play()
    assert not Path("touched").exists()
