"""Starts `drqn train`, and finds its processes by their roles."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil

ROLES = {
    "ray::ActorWorker": "actor",
    "ray::LearnerWorker": "learner",
    "ray::ReplayWorker": "replay server",
    "redis-server": "Redis",
    "distributed.supervisor": "supervisor",
    "gcs_server": "Ray's GCS",
    "raylet/raylet": "Ray's raylet",
}


def start(*arguments):
    return psutil.Popen([sys.executable, "-m", "drqn", "train", *map(str, arguments)])


def members(driver):
    """Each living process of a run, with its role."""
    found = {driver: "driver"}
    for process in driver.children(recursive=True):
        with suppress(psutil.Error):
            command = " ".join(process.cmdline()[:4])
            roles = (role for mark, role in ROLES.items() if mark in command)
            found[process] = next(roles, "Ray's helpers")
    return found


def rows(run_dir):
    path = Path(run_dir, "metrics.jsonl")
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []
