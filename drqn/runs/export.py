"""A run's policy as an ONNX model of one step."""

import json
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..actors.environments.actions import part_values
from ..common.errors import DrqnError, wrap_errors
from ..common.networks.actions import ActionParts
from ..common.networks.one_step import OneStep
from ..common.types import ILLEGAL
from .saved import load_network

INPUTS = ("obs", "prev_action", "prev_reward", "state", "action_mask")
OUTPUTS = ("action", "q", "next_state", "env_action")
SIGNATURE = b"observation_space"  # a key of the metadata


class Greedy(nn.Module):
    """One step of a policy, with its greedy action, which for a Box it also gives as numbers."""

    values: Tensor  # [P, A]: the environment's number for each value of each part

    def __init__(self, step: OneStep) -> None:
        super().__init__()
        spaces, self.step = step.network.spaces, step
        self.translates = "low" in spaces.joint or step.network.actions.count > 1
        if self.translates:
            self.parts, self._shape = ActionParts(spaces.part_sizes), np.shape(spaces.joint["n"])
            self.register_buffer("values", torch.from_numpy(part_values(spaces)))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        q, state = self.step(*inputs[:4])
        for action_mask in inputs[4:]:
            q = torch.where(action_mask, q, ILLEGAL)
        heads = self.step.network.actions
        action = heads.join(q.argmax(1))
        outputs = action, q.reshape(-1, heads.count, heads.width) if heads.count > 1 else q, state
        if not self.translates:
            return outputs
        places = self.parts.split(action) + self.parts.width * torch.arange(self.parts.count)
        return *outputs, self.values.flatten()[places].reshape(-1, *self._shape)


def export(
    run_dir: str | os.PathLike[str],
    path: str | os.PathLike[str] | None = None,
    checkpoint: str = "latest",
    *,
    env_dir: str | os.PathLike[str] | None = None,
) -> Path:
    """Writes a run's policy to `path`, or to policy.onnx in its folder, and returns the file."""
    target = Path(path or Path(run_dir, "policy.onnx")).expanduser()
    if target.suffix.lower() != ".onnx":
        raise DrqnError(f"The model's file must end in .onnx, and {target} does not.")
    if path is None and target.exists() and SIGNATURE not in target.read_bytes():
        raise DrqnError(f"drqn did not write {target}; to replace it, name it with --out.")
    network = load_network(run_dir, checkpoint, env_dir)
    for weight in (*network.parameters(), *network.buffers()):
        weight.data = weight.data.contiguous()
    step, spaces = OneStep(network), network.spaces
    example = [
        torch.zeros(2, *spaces.obs_shape, dtype=torch.uint8 if spaces.is_image else torch.float32),
        torch.zeros(2, dtype=torch.int64),
        torch.zeros(2),
        torch.zeros(2, step.state_size),
    ]
    if network.settings.action_masks:
        example.append(torch.ones(2, spaces.num_actions, dtype=torch.bool))
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # of packages that we do not use
    with wrap_errors(f"Exporting to {target}"), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            greedy := Greedy(step).eval(),
            tuple(example),
            input_names=INPUTS[: len(example)],
            output_names=OUTPUTS[: 3 + greedy.translates],
            dynamic_shapes=(tuple({0: batch} for _ in example),),
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph.all_nodes():  # these hold this machine's paths
            node.metadata_props.clear()
        actions = spaces.joint or {"n": spaces.num_actions, "start": spaces.first_action}
        described = {"observation_space": spaces.source, "action_space": actions}
        program.model.metadata_props.update({k: json.dumps(v) for k, v in described.items()})
        program.save(target, external_data=False)
    return target
