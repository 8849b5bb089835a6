"""Where Ray puts each role, and in what environment."""

import os
import sys
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .roles import WORKER_ENVIRONMENT


def beside_driver(threads: int) -> dict[str, Any]:
    """No CPU is reserved, so that more roles than CPUs share them instead of waiting for ever."""
    variables = WORKER_ENVIRONMENT | {
        "HOME": str(Path.home()),  # a private Ray's own is a temporary folder
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "OMP_NUM_THREADS": str(threads),
    }
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return {"num_cpus": 0, "scheduling_strategy": here, "runtime_env": {"env_vars": variables}}


def anywhere() -> dict[str, Any]:
    """One of a cluster's CPUs. While none is free, the wish makes an autoscaler add nodes."""
    variables = WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
    return {"num_cpus": 1, "scheduling_strategy": "SPREAD", "runtime_env": {"env_vars": variables}}
