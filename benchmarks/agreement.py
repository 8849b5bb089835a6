"""Shows that everything which computes a run's policy computes the same one.

Evaluation plays 5,000 steps, and the others are shown what it saw.

usage: .venv/bin/python benchmarks/agreement.py RUN…
"""

import sys
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import onnxruntime
import torch

import drqn
from drqn.actors.agent import Agent
from drqn.actors.environments.factory import find_env
from drqn.common.networks.network import CPU, Network
from drqn.common.networks.precision import set_up_gpu
from drqn.common.types import NO_ACTION
from drqn.runs.saved import open_run

STEPS = 5000
TIE = 1e-4  # between two values, which fp32's rounding may put in either order


def by_evaluation(run):
    rng, agent, rows, values = np.random.default_rng(0), Agent(run.network(), 1), [], []
    with closing(find_env(run.settings.env).flickering_env(run.settings, 1, rng)) as envs:
        for _ in range(STEPS):
            rows.append(replace(envs.inputs, obs=envs.inputs.obs.copy()))
            values.append(agent.choose(envs.inputs, 0.0, rng).q[0])
            envs.step(values[-1].argmax(keepdims=True))
    return rows, np.array(values)


def by_loaded_policy(run_dir, rows):
    policy, state, values = drqn.load_policy(run_dir), None, []
    policy._step.register_forward_hook(lambda _, given, made: values.append(made[0][0].numpy()))
    for row in rows:
        state = state and (state[0], row.prev_action)
        _, state = policy._choose(
            row.obs, state, row.prev_reward, row.action_mask, deterministic=True
        )
    return np.array(values)


def by_onnx_runtime(run_dir, rows):
    with TemporaryDirectory() as folder:
        session = onnxruntime.InferenceSession(drqn.export(run_dir, Path(folder, "policy.onnx")))
    state, values = np.zeros((1, session.get_outputs()[2].shape[1]), np.float32), []
    for row in rows:
        inputs = row.obs, row.prev_action, row.prev_reward, state, row.action_mask
        feed = {spec.name: x for spec, x in zip(session.get_inputs(), inputs, strict=False)}
        _, q, state = session.run(None, feed)
        values.append(q[0])
    return np.array(values)


def training_network(run, device=CPU):
    """With frames in replay, as beside a GPU."""
    delivered = run.network()
    network = Network(delivered.spaces, replace(run.settings, store_features=False), device)
    network.load_state_dict(delivered.state_dict())
    return network


def by_actor(run, rows):
    agent = Agent(training_network(run), 1)
    return np.array([agent.q_values(agent.preprocess(row))[0][0] for row in rows])


@torch.no_grad()
def by_gpu_learner(run, rows):
    """Whole episodes at once. Without a GPU, the CPU takes a GPU's branches and types."""
    device, pretence = CPU, mock.patch.object(torch.Tensor, "is_cpu", False)
    if torch.cuda.is_available():
        device, pretence = torch.device("cuda", 0), nullcontext()
        set_up_gpu(run.settings, run.checkpoint.header.spaces, device, repeatable=False)
    obs, action, reward = (
        torch.from_numpy(np.concatenate([getattr(row, name) for row in rows])).to(device)
        for name in ("obs", "prev_action", "prev_reward")
    )
    starts = (action == NO_ACTION).nonzero()[1:, 0].tolist()
    with pretence:
        network = training_network(run, device)
        embedding = torch.cat([network.embed(network.features(part)) for part in obs.split(250)])
        episodes = (x[:, None].tensor_split(starts) for x in (embedding, action, reward))
        state = torch.zeros(1, network.core.state_size, device=device)
        values = [
            network(*episode, state)[0].action_values for episode in zip(*episodes, strict=True)
        ]
    return torch.cat(values)[:, 0].cpu().numpy()


def compare(name, values, expected):
    """Prints a row, and returns how many actions differ other than by a tie."""
    regret = expected.max(1) - expected[np.arange(STEPS), values.argmax(1)]
    errors, different = np.abs(values - expected), values.argmax(1) != expected.argmax(1)
    print(f"| {name} | {different.sum()} | {errors.mean():.0e} | {errors.max():.1e} |", flush=True)
    return int((regret > TIE).sum())


def check(run_dir):
    run = open_run(run_dir, "latest", needs_env=True)
    rows, scored = by_evaluation(run)
    print(f"{run_dir}, whose values run from {scored.min():.2f} to {scored.max():.2f}")
    print("| | Other actions | Mean difference in value | Largest |")
    wrong = compare("load_policy against evaluation", by_loaded_policy(run_dir, rows), scored)
    wrong += compare("ONNX Runtime against evaluation", by_onnx_runtime(run_dir, rows), scored)
    compare("an actor against evaluation", acted := by_actor(run, rows), scored)
    if run.settings.frame_stack == 1 and not run.settings.action_masks:
        compare("a GPU's learner against an actor", by_gpu_learner(run, rows), acted)
    return wrong


if __name__ == "__main__":
    sys.exit(int(sum(map(check, sys.argv[1:])) > 0))
