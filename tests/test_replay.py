"""Replay and weight delivery on a real Redis."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redis
import torch
from rig import observations

from drqn.common.errors import DrqnError
from drqn.common.types import Chunk, ChunkHeader, Ending
from drqn.distributed.roles import Inline, make_actor
from drqn.distributed.runner import step_if_ready
from drqn.replay_server.external_redis import check_server
from drqn.replay_server.store import Key
from drqn.replay_server.weights import WeightSubscriber
from drqn.replay_server.writer import ReplayWriter


@pytest.mark.parametrize("window_start", ["stored", "zero", "carried"])
def test_windows_never_cross_episodes_as_replay_wraps(make_rig, window_start):
    rig = make_rig(
        env_kwargs={"lengths": [1, 30, 9, 100]},
        num_actors=3,
        num_envs=12,
        replay_steps=1000,
        window_start=window_start,
        burn_in=0 if window_start == "carried" else 3,
    )
    for _ in range(20):
        rig.play(3)
        batch = rig.batch()  # of a request from twelve rounds ago, whose chunks have been evicted
        for place, steps in enumerate(batch.valid.sum(0)):
            rows = observations(batch.trace)[: steps + 1, place]
            if batch.burns_in[place]:
                rows = torch.cat([observations(batch.burn_in)[:, place], rows])
            assert rows.diff(dim=0).tolist() == [[0, 0, 1]] * (len(rows) - 1)
    assert rig.server.report().progress.env_steps > 15 * 1000


@pytest.mark.parametrize("actors", [1, 4])
@pytest.mark.parametrize(
    ("learner_turns", "replay_steps"),
    [(1, 10**6), (50, 10**6), (1, 400)],
    ids=["slow learner", "fast learner", "tiny replay"],
)
def test_the_replay_ratio_holds_whichever_side_is_faster(
    make_rig, actors, learner_turns, replay_steps
):
    rig = make_rig(
        env_kwargs={"lengths": [5, 21]},
        num_actors=actors,
        replay_steps=replay_steps,
        replay_ratio=2.0,
        learning_starts=500,
        total_steps=8000,
        batch_size=32,
    )
    for _ in range(500):
        rig.play()
        for _ in range(learner_turns):
            if request := rig.reader.next_request():
                rig.reader.update_priorities(request, [1.0] * 32)
                step_if_ready(rig.server)
        report = rig.server.report()
        lead = report.progress.learning_steps - report.progress.loss_steps / 2
        assert -128 <= lead <= 3 * 256 * actors + 512
        if report.finished:
            break
    assert report.finished
    assert report.progress.loss_steps / report.progress.learning_steps == pytest.approx(
        2.0, rel=0.02
    )


def test_memory_levels_off_under_the_byte_cap_while_the_learner_is_paused(make_rig):
    rig = make_rig(replay_bytes=50_000_000, replay_steps=10**9)
    writer, payload = (
        ReplayWriter(rig.store, 1, 1),
        np.random.default_rng(0).bytes(100_000),
    )
    empty, in_redis, in_python = rig.store.redis.info("memory")["used_memory"], [], []
    tracemalloc.start()
    for episode in range(500):  # 500 MB
        finished = [Ending.RUNNING] * 9 + [Ending.TERMINATED]
        headers = [ChunkHeader((0, 0, episode), p, 8, 100_000, e) for p, e in enumerate(finished)]
        writer.write([Chunk(header, payload) for header in headers], 79)
        step_if_ready(rig.server)
        if episode in (150, 499):
            gc.collect()
            in_redis.append(rig.store.redis.info("memory")["used_memory"] - empty)
            in_python.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert 45e6 < rig.server.report().stored_bytes <= 50e6
    assert in_redis[1] < 1.02 * in_redis[0] < 65e6  # the allocator rounds sizes up
    assert in_python[1] < in_python[0] + 100_000


def test_a_replay_that_can_hold_no_window_ends_the_run(make_rig):
    rig = make_rig(env_kwargs={"lengths": [10**6]}, replay_bytes=1500)
    with pytest.raises(DrqnError, match="too small to hold a whole window"):
        rig.play(200)


def test_a_write_whose_reply_is_lost_is_stored_and_counted_once(make_rig, monkeypatch):
    rig = make_rig()
    rig.play()
    chunks, lost = rig.store.redis.hlen(rig.store.key(Key.CHUNKS)), []
    parse_response = redis.Redis.parse_response

    def lose_one_reply(client, connection, command, **options):
        reply = parse_response(client, connection, command, **options)
        if command == "EVALSHA" and not lost:
            lost.append(reply)
            raise redis.ConnectionError
        return reply

    monkeypatch.setattr(redis.Redis, "parse_response", lose_one_reply)
    rig.play()
    assert lost
    assert rig.server.report().progress.env_steps == 512
    assert rig.store.redis.hlen(rig.store.key(Key.CHUNKS)) == 2 * chunks


def test_runs_that_share_a_redis_mix_and_delete_nothing(make_rig):
    one = make_rig(env_kwargs={"rewards": [1]}, replay_steps=300)
    other = make_rig(env_kwargs={"rewards": [2]}, replay_steps=300)
    client = one.store.redis
    client.set("drqn:stranger", "mine")
    for _ in range(5):
        for rig, reward in ((one, 1), (other, 2)):
            rig.play()
            assert set(rig.batch().trace.prev_reward.flatten().tolist()) == {0, reward}
    before = set(client.keys())
    one.store.clear()
    assert before - set(client.keys()) == set(map(one.store.key, Key))
    assert client.getdel("drqn:stranger") == b"mine"


def test_a_redis_that_evicts_any_key_is_refused(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.config_set("maxmemory-policy", "allkeys-lru")
        try:
            with pytest.raises(DrqnError, match="allkeys-lru"):
                check_server(redis_url)
        finally:
            client.config_set("maxmemory-policy", "noeviction")
    assert check_server(redis_url) > 0


def test_actors_take_resumed_weights_though_their_version_is_lower(make_rig):
    rig = make_rig()
    rig.publish(12)
    rig.play()
    rig.publish(10)
    assert rig.actors[0].wait()
    assert rig.actors[0].report().weights_version == 10


def test_an_actor_does_not_act_before_it_has_weights(make_rig):
    rig = make_rig()
    rig.store.redis.delete(rig.store.key(Key.WEIGHTS))
    actor = make_actor(rig.spec, 0)
    assert not actor.wait()
    rig.publish(0)
    assert actor.wait()


def test_polling_for_weights_does_not_wait_for_their_transfer(make_rig):
    rig, arrived = make_rig(), threading.Event()
    with ThreadPoolExecutor(1) as background:
        subscriber = WeightSubscriber(rig.store, background)
        assert subscriber.poll()[0] == 0
        background.submit(arrived.wait, 10)  # holds the transfer up
        rig.publish(1)
        assert subscriber.poll() is None
        arrived.set()
    assert subscriber.poll()[0] == 1


def test_the_learner_publishes_at_the_asked_interval(make_rig):
    rig = make_rig(weight_interval=256, replay_ratio=0.5)  # every 1024 steps of 4 environments
    learner, subscriber, versions = rig.learner(), WeightSubscriber(rig.store, Inline()), []
    while rig.server.report().progress.env_steps < 5000:
        rig.play()
        step_if_ready(learner)
        versions += (subscriber.poll() or [])[:1]
    assert len(versions) in (5, 6)
    assert versions == sorted(set(versions))
