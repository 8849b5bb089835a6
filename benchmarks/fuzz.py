"""Feeds damaged input to each parser that drqn has of its own.

Every input must be read, or end in a DrqnError, in five seconds and bounded memory. Checksums
are mended after the damage, so that it reaches the code behind them.
"""

import argparse
import json
import random
import resource
import sys
import time
import traceback
import zlib
from collections import Counter
from contextlib import ExitStack, redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from msgspec import msgpack
from safetensors.torch import save

import drqn
from drqn.common.codec import ROW, ChunkDecoder, ChunkEncoder, ChunkSpec
from drqn.common.config.settings import RULES, Settings, parse_settings
from drqn.common.types import ChunkHeader, Ending, Progress, Spaces
from drqn.distributed.services import private_services
from drqn.learner.checkpoint import _checksum, read_checkpoint
from drqn.replay_server import archive
from drqn.replay_server.monitor import RedisMonitor
from drqn.replay_server.store import Address, Store
from drqn.runs.config import read_config
from drqn.runs.folder import RunFolder

MOST_SECONDS, MOST_GROWTH_MB = 5, 500
SPACES, STATE, ROWS = Spaces((6, 6, 1), 3), 4, 8
SPEC = ChunkSpec(SPACES, ROWS, ROW, STATE, np.dtype(np.float16))
ODD = [None, True, 0, -1, 2, 2**31, 2**63, 10**400, 0.5, 1e308, "", "1e999999", "٣", "²", "\0"]
ODD += ["nan", "a:b", "(" * 500, "9" * 5000, "\ud800", [], [[]], [1, 1], [-1, -4], {}, {"a": 1}]
ODD += [
    "[" * 5000,
    "f(" + "-" * 9000 + "1)",
    "f({[]: 1})",
    "f(**{1: 2})",
    "1e-999999999",
    "1e308TB",
]


def damaged(content, rng):
    """Some bytes changed, dropped, added or repeated."""
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, length = rng.randrange(len(content) + 1), rng.choice([0, 1, 1, 4, 64])
        new = [rng.randbytes(length), b"", length * b"\xff", 50 * content[at : at + length]]
        content[at : at + length] = rng.choice([*new, new[0], new[0], 3000 * b"\x91"])
    return bytes(content)


def mutated(value, rng):
    """One value, somewhere inside, replaced or dropped."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.08:
        return rng.choice(ODD)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated(value[key], rng)
    return value


def chunk(rng, row=ROW):
    rows = np.zeros(rng.randint(1, ROWS), row)
    rows["visible"] = [rng.random() < 0.7 for _ in rows]
    frames = np.full((rows["visible"].sum(), *SPACES.obs_shape), rng.randrange(256), np.uint8)
    payload = ChunkEncoder(SPEC).encode(
        rows, frames, np.zeros(STATE), np.ones((len(rows), 3), bool)
    )
    return ChunkHeader((0, 0, rng.randrange(3)), 0, len(rows), len(payload), Ending(1)), payload


def chunks(stack, folder):
    decoder = ChunkDecoder(SPEC)

    def attempt(rng):
        payload = chunk(rng)[1]
        parts, at = msgpack.decode(payload), rng.randrange(4)
        parts[at] = damaged(parts[at], rng)
        decoder.decode([payload, rng.choice([msgpack.encode(parts), damaged(payload, rng)])])

    return attempt


def replay(stack, folder):
    address = Address(
        stack.enter_context(private_services(redis=True, ray=False)).redis_url, "fuzz"
    )
    watch, store, path = RedisMonitor(address), Store(address), folder / "replay.chunks"

    def attempt(rng):
        content = rng.choice([archive.FORMAT, archive.FORMAT, *archive.EARLIER_FORMATS])
        row = ROW if content == archive.FORMAT else archive.EARLIER_ROW
        page = msgpack.encode([chunk(rng, row) for _ in range(3)])
        page = damaged(page, rng) if (inside := rng.random() < 0.8) else page
        content += archive.FRAME.pack(len(page), zlib.crc32(page)) + page
        path.write_bytes(content if inside else damaged(content, rng))
        watch.open(Progress())
        archive.import_replay(store, path, 10**6, ChunkDecoder(SPEC))

    return attempt


def checkpoints(stack, folder):
    seeds = []
    for env in ("CartPole-v1", "Blackjack-v1"):
        brief = {"serial": True, "total_steps": 1, "hidden_size": 4, "eval_episodes": 0}
        run = RunFolder(drqn.train(env=env, run_dir=folder / env, **brief).run_dir)
        seeds.append(read_checkpoint(run.checkpoints()[0]))
    path = folder / "run/checkpoints/step-1.safetensors"
    path.parent.mkdir(parents=True)

    def attempt(rng):
        seed = rng.choice(seeds)
        fields = json.loads(msgspec.json.encode(seed.header))
        header = json.dumps(mutated(fields, rng))
        metadata = {"format_version": rng.choice("1234444"), "header": header}
        content = save(seed.tensors, metadata | {"crc32": _checksum(header, seed.tensors)})
        path.write_bytes(content if rng.random() < 0.9 else damaged(content, rng))
        drqn.load_policy(folder / "run")

    return attempt


def settings(stack, folder):
    usual = [str(getattr(Settings(), name)) for name in RULES]
    usual += ["90s", "4GiB", "1e6", "TimeLimit(50)", "a.b:C(d=[1, 2])", '{"size": [9]}', "[::1]:80"]

    def attempt(rng):
        name, text = rng.choice(list(RULES)), damaged(rng.choice(usual).encode(), rng)
        if rng.random() < 0.3:
            (folder / "c.toml").write_bytes(damaged(b'%s = "%s"' % (name.encode(), text), rng))
            given = read_config(folder / "c.toml").settings
        else:
            value = rng.choice([text.decode(errors="surrogateescape"), *rng.sample(ODD + usual, 2)])
            given = parse_settings({name: value})
        Settings(**given).in_effect().custom_modules()

    return attempt


PARSERS = {parser.__name__: parser for parser in (chunks, replay, checkpoints, settings)}


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def fuzz(name, seeds, seconds=float("inf")):
    """Counts the outcomes. Any but `read` and `refused` is a fault, and names its first seed."""
    outcomes, firsts = Counter(), {}
    with ExitStack() as stack:
        attempt = PARSERS[name](stack, Path(stack.enter_context(TemporaryDirectory())))
        deadline, most = time.process_time() + seconds, peak_mb() + MOST_GROWTH_MB
        for seed in seeds:
            if (began := time.process_time()) > deadline:
                break
            try:
                with redirect_stderr(StringIO()) as said:
                    attempt(random.Random(seed))
                outcome = "refused" if said.getvalue() else "read"
            except drqn.DrqnError:
                outcome = "refused"
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                outcome = f"{type(error).__name__} in {place.name}"
            if time.process_time() - began > MOST_SECONDS or peak_mb() > most:
                outcome, most = "too slow or too large", max(most, peak_mb())
            if outcome not in ("read", "refused"):
                outcome += f", first with seed {firsts.setdefault(outcome, seed)}"
            outcomes[outcome] += 1
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parser", choices=PARSERS)
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    outcomes = fuzz(given.parser, range(given.first_seed, 2**62), given.seconds)
    print(f"{given.parser}: {dict(outcomes)}; at most {peak_mb():.0f} MB")
    sys.exit(bool(set(outcomes) - {"read", "refused"}))


if __name__ == "__main__":
    main()
