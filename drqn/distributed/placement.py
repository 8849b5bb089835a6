"""Where Ray puts each role, and in what environment."""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .services import KEEP_GPUS

# By default an idle thread spins for milliseconds, on a core that an actor could use.
WORKER_ENVIRONMENT = {"GOMP_SPINCOUNT": "3000"} | KEEP_GPUS


class Placement(NamedTuple):
    """Where a worker runs, and with which environment variables."""

    options: dict[str, Any]  # of a Ray actor
    variables: dict[str, str]  # for the process to set itself, before it imports torch


def beside_driver(threads: int, private: bool) -> Placement:
    """The driver's node. No CPU is reserved, so that roles share them and never wait for one."""
    variables = WORKER_ENVIRONMENT | {
        "HOME": str(Path.home()),  # a private Ray's own is a temporary folder
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "OMP_NUM_THREADS": str(threads),
    }
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "scheduling_strategy": here}
    # A private Ray's workers are new and find our modules. Asking Ray would start each twice.
    return Placement(options, variables) if private else _through_ray(options, variables)


def anywhere() -> Placement:
    """Any CPU of a cluster. While none is free, the request makes an autoscaler add nodes."""
    variables = WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
    return _through_ray({"num_cpus": 1, "scheduling_strategy": "SPREAD"}, variables)


def _through_ray(options: dict[str, Any], variables: dict[str, str]) -> Placement:
    return Placement(options | {"runtime_env": {"env_vars": variables}}, {})
