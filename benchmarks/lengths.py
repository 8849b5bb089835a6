"""What an update on whole episodes costs for each step, as the episodes grow longer.

usage: .venv/bin/python benchmarks/lengths.py

Memory is what the forward pass keeps for the backward one, but for the weights.
"""

import time
from tempfile import TemporaryDirectory

import numpy as np
import torch

from drqn.common.codec import ChunkEncoder
from drqn.common.networks.storage import chunk_spec
from drqn.common.startup import keep_freed_memory
from drqn.common.types import Ending, SampleRequest, WindowRef
from drqn.learner.batch_builder import BatchBuilder
from drqn.learner.update import Update
from drqn.training.resolve import resolve

LENGTHS, REPEATS = (100, 1_000, 10_000), 15
CORES = ("lru+phases+taken,attention", "lru+phases+taken")


def batch_of(network, length):
    """As many random episodes as fill a batch."""
    settings, rng = network.settings, np.random.default_rng(0)
    spec = chunk_spec(network.spaces, settings, network.core)
    rows = np.ones(length + 1, spec.row)
    frames = rng.random((length + 1, *spec.spaces.obs_shape), np.float32)
    encode, state, size = ChunkEncoder(spec).encode, np.zeros(spec.state_size), spec.length
    chunks = [
        encode(rows[at : at + size], frames[at : at + size], state)
        for at in range(0, length + 1, size)
    ]
    count = -(-settings.batch_steps // length)
    window = WindowRef([b""] * len(chunks), 0, 0, length, Ending.TERMINATED)
    request = SampleRequest(0, 0, count * [window])
    return BatchBuilder(settings, spec, for_gpu=False).build(request, count * chunks)


def kept_bytes(update, batch):
    weights = {weight.untyped_storage().data_ptr() for weight in update.trained_weights()}
    sizes = {}

    def note(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        update(batch)
    return sum(size for place, size in sizes.items() if place not in weights)


def measure(core, length):
    asked = {"env": "popgym-RepeatPreviousHard-v0", "core": core, "trace_length": 2**14}
    with TemporaryDirectory() as empty:
        resolved = resolve(None, None, asked | {"run_dir": empty})
    update = Update(resolved.profile.spaces, resolved.settings, torch.device("cpu"))
    batch, seconds = batch_of(update.online, length), []
    for _ in range(REPEATS):
        began = time.perf_counter()
        update(batch)
        seconds.append(time.perf_counter() - began)
    steps = int(batch.valid.sum())
    return 1e6 * np.median(seconds) / steps, kept_bytes(update, batch) / steps / 1000


def main():
    print("| Core | Steps in an episode | µs a step | kB a step |")
    for core in CORES:
        for length in LENGTHS:
            print("| `{}` | {:,} | {:.0f} | {:.1f} |".format(core, length, *measure(core, length)))


if __name__ == "__main__":
    keep_freed_memory()
    torch.set_num_threads(1)
    main()
