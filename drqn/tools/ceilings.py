"""What this machine could do at best: bare environments, and bare matrix products."""

import math
import time
from collections.abc import Callable
from timeit import repeat
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ..actors.environments.actions import ActionWriter
from ..actors.environments.flicker import FlickeringEnv
from ..actors.environments.vector import GymVectorEnv
from ..actors.exploration import random_actions
from ..common.networks.accelerated.stepped_lstm import can_pack
from ..common.networks.encoders.int8 import has_byte_kernels

Shape = tuple[int, ...]


def bare_seconds(envs: FlickeringEnv, rng: np.random.Generator) -> float:
    """The time of one random step of each environment, with nothing made of what they give."""
    vector_env = envs.vector_env
    actions = random_actions(envs.count, envs.spaces.num_actions, rng, vector_env.action_mask)
    if isinstance(vector_env, GymVectorEnv) and vector_env.action_mask is None:
        chosen = list(ActionWriter(envs.spaces)(actions))
        began = time.perf_counter()
        for env, action in zip(vector_env.envs, chosen, strict=True):
            if any(env.step(action)[2:4]):
                env.reset()
    else:  # ALE's own batch, or environments whose masks must be read
        began = time.perf_counter()
        vector_env.step(actions)
    return time.perf_counter() - began


def seconds_per_operation(device: torch.device, dtype: torch.dtype) -> float:
    side = 1024 if device.type == "cpu" else 8192
    square = torch.ones(side, side, device=device, dtype=dtype)
    return min(repeat(lambda: (square @ square)[0, 0].item(), number=1, repeat=8)) / (2 * side**3)


def _product(x: Shape, *_: Any, out_shape: Shape, **__: Any) -> int:
    return 2 * math.prod(out_shape) * x[-1]


def _int8_convolution(x: Shape, *rest: Any, out_shape: Shape, **_: Any) -> int:
    """The operations of an integer convolution, each of which counts as half."""
    return math.prod(out_shape) * math.prod(rest[2][1:])


def _lstm(x: Shape, from_input: Shape, from_hidden: Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(x[:-1]) * (math.prod(from_input) + math.prod(from_hidden))


def _cudnn_rnn(x: Shape, weights: list[Shape], *_: Any, **__: Any) -> int:
    return _lstm(x, *weights[:2])


def count_operations(work: Callable[[], object]) -> int:
    """The floating-point operations in some work's matrix products and convolutions."""
    ops = torch.ops
    formulas: dict[Any, Callable[..., int]] = {
        ops.aten._cudnn_rnn: _cudnn_rnn,
        ops.aten._cudnn_rnn_backward: lambda *shapes, **_: 2 * _cudnn_rnn(*shapes),
    }
    if can_pack():
        formulas[ops.mkldnn._linear_pointwise] = _product
    if has_byte_kernels():
        formulas[ops.onednn.qconv2d_pointwise] = _int8_convolution
    if torch.backends.mkldnn.is_available():
        formulas |= {
            ops.aten.mkldnn_rnn_layer: _lstm,
            ops.aten.mkldnn_rnn_layer_backward: lambda *shapes, **_: 2 * _lstm(*shapes),
        }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    return int(counter.get_total_flops())
