"""The parallel cores on long episodes: what an update costs, and how far stepping drifts.

usage: .venv/bin/python benchmarks/lengths.py

Memory is what the forward pass keeps for the backward one, but for the weights.
"""

import time
from tempfile import TemporaryDirectory

import numpy as np
import torch

from drqn.common.codec import ChunkEncoder
from drqn.common.config.settings import Settings
from drqn.common.networks.cores.build import make_core
from drqn.common.networks.storage import chunk_spec
from drqn.common.startup import keep_freed_memory
from drqn.common.types import Ending, SampleRequest, Spaces, WindowRef
from drqn.learner.batch_builder import BatchBuilder
from drqn.learner.update import Update
from drqn.training.resolve import resolve

LENGTHS, REPEATS = (100, 1_000, 10_000), 15
CORES = ("lru+phases+taken,attention", "lru+phases+taken")
STEPPED, STEPS = ("lru", "phases", "attention", "taken"), 100_000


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


@torch.inference_mode()
def drift(name):
    """The largest difference between the outputs of single steps and those of one long window."""
    torch.manual_seed(0)
    core = make_core(Spaces((1,), 4), Settings(core=name, hidden_size=64))
    inputs, actions = torch.randn(STEPS, 1, 64) + torch.randn(64), torch.randint(4, (STEPS, 1))
    state, stepped = core.initial_state()[None], []
    whole, _ = core(inputs, actions, state)
    for row in zip(inputs.split(1), actions.split(1), strict=True):
        output, state = core(*row, state)
        stepped.append(output)
    return (torch.cat(stepped) - whole).abs().max(), whole.std()


def main():
    print("| Core | Steps in an episode | µs a step | kB a step |")
    for core in CORES:
        for length in LENGTHS:
            print("| `{}` | {:,} | {:.0f} | {:.1f} |".format(core, length, *measure(core, length)))
    print(f"\n| Core | Largest difference in {STEPS:,} steps | The outputs' deviation |")
    for core in STEPPED:
        print("| `{}` | {:.1e} | {:.1f} |".format(core, *drift(core)))


if __name__ == "__main__":
    keep_freed_memory()
    torch.set_num_threads(1)
    main()
