"""What one Redis and one replay server can carry, with recorded Pong and no network to run.

`cost` times inserting and sampling in a full replay of each size. `ceiling` lets synthetic actors
and a synthetic learner, which fetches its batches and drops them, go as fast as they can. `batches`
lets the learner's prefetch threads build the default's batches for a GPU that takes no time.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from unittest import mock

import msgspec
import numpy as np
import psutil
import torch
from safetensors.torch import save

from drqn.actors.chunk_builder import ChunkBuilder
from drqn.actors.environments.factory import find_env
from drqn.common.config.settings import Settings
from drqn.common.networks.cores.build import make_core
from drqn.common.networks.network import Network
from drqn.common.networks.storage import chunk_spec
from drqn.common.networks.weights import acting_weights
from drqn.common.startup import keep_freed_memory
from drqn.common.types import Chunk, Progress
from drqn.distributed.roles import PATIENCE, Inline
from drqn.distributed.runner import step_if_ready
from drqn.distributed.services import private_services
from drqn.learner.batch_builder import BatchBuilder, chunk_ids
from drqn.learner.graphs import GraphedUpdate
from drqn.learner.prefetch import Prefetcher
from drqn.presets import load_preset
from drqn.replay_server.monitor import RedisMonitor
from drqn.replay_server.reader import ReplayReader
from drqn.replay_server.server import ReplayServer
from drqn.replay_server.store import Address, Store
from drqn.replay_server.weights import WeightPublisher, WeightSubscriber
from drqn.replay_server.writer import ReplayWriter

ENDLESS = {"num_actors": 1, "learning_starts": 0, "total_steps": 10**12}
PONG = Settings(**load_preset("pong") | ENDLESS)  # with frames in replay, as for a GPU
ROUND = PONG.num_envs * PONG.round_length
SECONDS, ROUNDS, SIZES, REPEATS = 10, 512, (10**5, 10**6, 10**7), 5000


def spec_of(spaces):
    return chunk_spec(spaces, PONG, make_core(spaces, PONG))


def record():
    """The spaces, and the chunks of each round of one actor's random play."""
    rng, envs = np.random.default_rng(0), PONG.num_envs
    games = find_env(PONG.env).flickering_env(PONG, envs, rng)
    state = rng.normal(size=(envs, 2 * PONG.hidden_size))
    builder, tape = ChunkBuilder((0, 0), envs, spec_of(games.spaces)), []
    for _ in range(ROUNDS):
        for _ in range(PONG.round_length):
            builder.add(games.inputs, state, {})
            if finished := games.step(rng.integers(games.spaces.num_actions, size=envs)):
                builder.end(finished, state)
        tape.append(builder.take())
    return games.spaces, tape


def replayed(tape, actor):
    """The rounds again and again, each time as new episodes."""
    for lap in count():
        for chunks in tape:
            yield [
                Chunk(
                    msgspec.structs.replace(c.header, episode=(actor, lap, c.header.episode[2])),
                    c.payload,
                )
                for c in chunks
            ]


def new_server(store, settings):
    return ReplayServer(store, settings, 10**12, Progress(), 0, np.random.default_rng(0))


def consume(reader, rng):
    if request := reader.next_request():
        reader.fetch(chunk_ids(request))
        reader.update_priorities(request, rng.random(len(request.windows)).tolist())


def cost(address, spaces, tape):
    print("| Stored steps | Insert and evict, µs a round | Sample, fetch and reprioritise, µs |")
    for size in SIZES:
        with closing(RedisMonitor(address)) as watch:
            watch.open(Progress())
            insert, sample = _time_full_replay(Store(address), tape, size)
        print(f"| {size:,} | {insert:.0f} | {sample:.0f} |", flush=True)


def _time_full_replay(store, tape, size):
    settings = replace(PONG, replay_steps=size, replay_ratio=0)
    server, reader = new_server(store, settings), ReplayReader(store, settings, 0)
    writer, rounds, rng = ReplayWriter(store, 0, 1), replayed(tape, 0), np.random.default_rng(0)

    def microseconds(work, times):
        began = time.perf_counter()
        for _ in range(times):
            work()
            step_if_ready(server)
        return 1e6 * (time.perf_counter() - began) / times

    microseconds(lambda: writer.write(next(rounds), ROUND), int(1.1 * size / ROUND))
    assert server.report().stored_steps > 0.97 * size
    inserting = microseconds(lambda: writer.write(next(rounds), ROUND), REPEATS)
    return inserting, microseconds(lambda: consume(reader, rng), REPEATS)


def serve(address, settings):
    server = new_server(Store(address, PATIENCE), settings)
    while True:
        step_if_ready(server)


def learn(address, settings):
    reader, rng = ReplayReader(Store(address, PATIENCE), settings, 0), np.random.default_rng(0)
    while True:
        consume(reader, rng)


def act(address, settings, tape, weights):
    """All the actors in turn. Each takes the weights as often as a real one would."""
    store, actors = Store(address, PATIENCE), range(settings.num_actors)
    playing = [(ReplayWriter(store, actor, 1), replayed(tape, actor)) for actor in actors]
    subscribers = [WeightSubscriber(store, Inline()) for _ in actors]
    publisher, owed = WeightPublisher(store, Inline()), 0
    publisher.publish(0, weights, b"frozen")
    for lap in count(1):
        if (owed := owed + PONG.round_length) >= settings.weight_interval:
            owed -= settings.weight_interval
            publisher.publish(lap, weights)
        for (writer, rounds), subscriber in zip(playing, subscribers, strict=True):
            while not writer.has_room():
                pass
            subscriber.poll()
            writer.write(next(rounds), ROUND)


def ceiling(address, spaces, tape):
    weights = {"none": b"-"}
    for name in ("pong", "pong-cpu"):
        network = Network(spaces, Settings(**load_preset(name)).in_effect())
        weights[name] = save(acting_weights(network, trained=True))
    print("| Ratio | Weights, MB | Steps/s | Redis's core | Server's core | Bytes in, out a step |")
    for ratio, name in ((1, "none"), (6, "none"), (6, "pong"), (6, "pong-cpu")):
        settings = replace(PONG, num_actors=16, num_envs=16 * PONG.num_envs, replay_ratio=ratio)
        with closing(RedisMonitor(address)) as watch:
            watch.open(Progress())
            figures = _race(address, watch, settings, tape, weights[name])
        print(f"| {ratio} | {len(weights[name]) / 1e6:.1f} | {figures} |", flush=True)


def _race(address, watch, settings, tape, weights):
    client, fork = Store(address), multiprocessing.get_context("fork")
    roles = {serve: (), learn: (), act: (tape, weights)}
    racers = [fork.Process(target=f, args=(address, settings, *more)) for f, more in roles.items()]
    for racer in racers:
        racer.start()
    timed = [psutil.Process(pid) for pid in (client.redis.info()["process_id"], racers[0].pid)]
    readings = []
    for _ in range(2):  # the first stretch fills replay
        time.sleep(SECONDS)
        cpu = (sum(process.cpu_times()[:2]) for process in timed)
        readings.append([time.monotonic(), *client.counters("steps"), *cpu, *watch.traffic()])
    for racer in racers:
        assert racer.is_alive()
        racer.kill()
        racer.join()
    seconds, steps, in_redis, in_server, received, sent = np.diff(readings, axis=0)[0]
    return (
        f"{steps / seconds:,.0f} | {in_redis / seconds:.0%} | {in_server / seconds:.0%} | "
        f"{received / steps:,.0f}, {sent / steps:,.0f}"
    )


class InstantGpu(GraphedUpdate):
    def __init__(self):
        self._priorities = np.random.default_rng(0).random(PONG.batch_size).tolist()

    def __call__(self, batch):
        return lambda: self._priorities


def batches(address, spaces, tape):
    keep_freed_memory()  # as the learner's process does
    settings, store = replace(PONG, replay_ratio=0), Store(address, PATIENCE)
    with ExitStack() as stack:
        stack.enter_context(closing(RedisMonitor(address))).open(Progress())
        writer = ReplayWriter(store, 0, 1)
        for chunks in tape:
            writer.write(chunks, ROUND)
        server = multiprocessing.get_context("fork").Process(target=serve, args=(address, settings))
        server.start()
        stack.callback(server.kill)
        builder = BatchBuilder(settings, spec_of(spaces), for_gpu=True)
        if not torch.cuda.is_available():  # only a GPU's driver can pin memory
            stack.enter_context(mock.patch.object(builder, "_for_gpu", False))
        reader = ReplayReader(store, settings, 0)
        prefetcher = Prefetcher(
            reader, builder, InstantGpu(), lambda: stack.enter_context(ThreadPoolExecutor(1))
        )
        timed = [psutil.Process(i) for i in (None, server.pid, store.redis.info()["process_id"])]
        print("| Steps/s | Batches/s | The learner's cores | The server's | Redis's |")
        for _ in range(4):  # the first includes the server's start
            print(_drain(prefetcher, reader, timed, SECONDS / 2), flush=True)


def _drain(prefetcher, reader, timed, seconds):
    def busy():
        return np.array([sum(process.cpu_times()[:2]) for process in timed])

    before, deadline, requests, loss_steps = busy(), time.monotonic() + seconds, 0, 0
    while time.monotonic() < deadline:
        if taken := prefetcher.take():
            request, launch = taken
            reader.update_priorities(request, launch()())
            requests, loss_steps = requests + 1, loss_steps + request.loss_steps
    cores = " | ".join(f"{share:.2f}" for share in (busy() - before) / seconds)
    return (
        f"| {loss_steps / PONG.replay_ratio / seconds:,.0f} | {requests / seconds:,.0f} | {cores} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    benchmarks = {"cost": cost, "ceiling": ceiling, "batches": batches}
    parser.add_argument("what", choices=benchmarks)
    run = benchmarks[parser.parse_args().what]
    with private_services(redis=True, ray=False, ip="127.0.0.1") as services:  # TCP, as a cluster's
        run(Address(services.redis_url, "benchmark"), *record())


if __name__ == "__main__":
    main()
