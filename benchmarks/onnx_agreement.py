"""Exports each run, and lets ONNX Runtime choose beside the checkpoint for three whole episodes.

usage: .venv/bin/python benchmarks/onnx_agreement.py RUN…
"""

import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime

import drqn
from drqn.actors.agent import Agent
from drqn.runs.saved import open_run


def compare(run_dir, model):
    run, rng = open_run(run_dir, "latest", needs_env=True), np.random.default_rng(0)
    agent, session = Agent(run.exact_network(), 1), onnxruntime.InferenceSession(model)
    state = np.zeros((1, session.get_outputs()[2].shape[1]), np.float32)
    episodes = steps = different = largest = 0
    with closing(run.task().arena(run.settings, 1, rng)) as arena:
        while episodes < 3:
            seen = arena.percepts
            inputs = seen.obs, seen.prev_action, seen.prev_reward, state, seen.legal
            feed = {spec.name: x for spec, x in zip(session.get_inputs(), inputs, strict=False)}
            (action, q, state), expected = session.run(None, feed), agent.choose(seen, 0.0, rng)
            different += action[0] != expected.q.argmax()
            largest, steps = max(largest, np.abs(q - expected.q).max()), steps + 1
            episodes += arena.step(expected.actions) is not None
    print(f"{run_dir}: {different} of {steps} actions differ; values by at most {largest:.0e}")
    return different


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        model = Path(folder, "policy.onnx")
        sys.exit(int(sum(compare(run, drqn.export(run, model)) for run in sys.argv[1:]) > 0))
