"""The rolling window against recomputing each window, with the report's network on Assault.

usage: .venv/bin/python benchmarks/rolling_window.py    (run nothing else meanwhile)

Recomputing sends every frame of a window through the ResNet, in the actor and in the learner, and
stores every window whole. Both sides use the same frames, weights and precision, on one thread.
"""

import time
from dataclasses import replace

import numpy as np
import torch
from torch.profiler import profile

from drqn import presets
from drqn.actors.agent import Agent
from drqn.actors.environments.factory import find_env
from drqn.common.codec import ROW, ChunkEncoder
from drqn.common.config.settings import Settings
from drqn.common.networks.build import initial_network
from drqn.common.networks.storage import chunk_spec
from drqn.common.networks.weights import cast_for_inference

STEPS = 32  # played, and the windows in an update
REPEATS = 12


def play(settings):
    """The inputs of one environment, from the middle of a game."""
    rng = np.random.default_rng(0)
    envs, seen = find_env(settings.env).flickering_env(settings, 1, rng), []
    for _ in range(100 + STEPS + settings.core_window):
        envs.step(rng.integers(envs.spaces.num_actions, size=1))
        seen.append(envs.inputs)
    return envs.spaces, seen[100:]


def values(network, features, state):
    """[T, B, F] -> [T, B, A]."""
    embedding = network.embed(features.flatten(0, 1)).unflatten(0, features.shape[:2])
    nothing = torch.zeros(features.shape[:2])
    return network(embedding, nothing.long(), nothing, state)[0].action_values


def recomputed(network, windows):
    """[W, B, height, width, 3] -> [B, A]."""
    features = network.features(windows.flatten(0, 1)).unflatten(0, windows.shape[:2])
    return values(network, features, torch.zeros(windows.shape[1], network.core.state_size))[-1]


def milliseconds(work, repeats):
    work(0)
    began = time.perf_counter()
    for index in range(repeats):
        work(index)
    return 1000 * (time.perf_counter() - began) / repeats


def peak_megabytes(work):
    with profile(profile_memory=True) as trace:
        work(0)
    events = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
    return np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max() / 1e6


def stored_bytes(network, frames, state_size):
    """Of one chunk, as replay holds it, for each step."""
    encoder = ChunkEncoder(chunk_spec(network.spaces, network.settings, network.core))
    return len(encoder.encode(np.zeros(STEPS, ROW), frames, np.zeros(state_size))) / STEPS


def compare(length):
    settings = replace(
        Settings(**presets.load_preset("assault-vanilla")).in_effect(), core_window=length
    )
    spaces, seen = play(settings)
    frames = np.concatenate([inputs.obs for inputs in seen])
    windows = np.stack([frames[t : t + length] for t in range(STEPS)], 1)
    whole = replace(settings, core_window=0, store_features=False)
    rolling, plain, acting, plain_acting = (
        initial_network(spaces, each, frames) for each in 2 * (settings, whole)
    )
    agent = Agent(acting, 1)
    cast_for_inference(plain_acting)
    features = np.concatenate([agent.preprocess(inputs).obs for inputs in seen[:STEPS]])
    trace, state = torch.from_numpy(features)[:, None], torch.zeros(1, rolling.core.state_size)

    @torch.inference_mode()
    def act_afresh(t):
        recomputed(plain_acting, torch.from_numpy(windows[:, t, None]))

    def learn_afresh(_):
        recomputed(plain, torch.from_numpy(windows)).sum().backward()

    def learn(_):
        values(rolling, trace, state).sum().backward()

    rows = {
        "acting, ms a step": (
            milliseconds(act_afresh, min(STEPS, REPEATS)),
            milliseconds(lambda t: agent.q_values(agent.preprocess(seen[t])), STEPS),
        ),
        f"gradient of {STEPS} windows, ms": (
            milliseconds(learn_afresh, 1),
            milliseconds(learn, 4 * REPEATS),
        ),
        "its peak of tensors, MB": (peak_megabytes(learn_afresh), peak_megabytes(learn)),
        "replay, bytes a step, raw": (windows.nbytes / STEPS, features.nbytes / STEPS),
        "replay, bytes a step, compressed": (
            stored_bytes(plain, windows.swapaxes(0, 1), 0),
            stored_bytes(rolling, features, rolling.core.state_size),
        ),
    }
    for name, (theirs, ours) in rows.items():
        print(f"| {length} | {name} | {theirs:,.1f} | {ours:,.1f} | {theirs / ours:,.1f} |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Window | | Recomputed | Rolling | Gain |\n|---|---|---|---|---|")
    compare(3)
    compare(16)
