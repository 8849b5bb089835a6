"""Runs PFRL and drqn back to back on the same work. Run nothing else meanwhile.

usage: .venv/bin/python benchmarks/compare.py [ROUNDS]
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

SECONDS = 40
WORKLOAD = "--encoder nature --batch-size 32 --trace-length 20 --burn-in 0 --replay-ratio 4"
# drqn sets these for its own workers, so PFRL gets them too.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def time_pfrl(packages):
    script = Path(__file__).with_name("pfrl_pong.py")
    return json.loads(python(script, SECONDS, PYTHONPATH=str(packages), **ALLOCATOR))


def time_drqn(run_dir):
    limits = ["--max-time", 20 + SECONDS, "--eval-episodes", 0]  # replay fills first
    python("-m", "drqn", "train", *WORKLOAD.split(), *limits, "--run-dir", run_dir)
    summary = json.loads((run_dir / "summary.json").read_text())
    row = json.loads((run_dir / "metrics.jsonl").read_text().splitlines()[-1])
    figures = {name: summary[name] for name in ("steps_per_second", "replay_ratio")}
    return figures | {"bytes_per_step": row["stored_bytes"] / row["stored_steps"]}


def main(rounds):
    speeds = {"pfrl": [], "drqn": []}
    with TemporaryDirectory() as folder:
        packages = Path(folder, "packages")
        peer = ["pfrl==0.4.0", "gym==0.26.2", "gym-notices"]
        python("-m", "pip", "install", "--no-deps", "--target", packages, *peer)
        for index in range(rounds):
            both = {"pfrl": time_pfrl(packages), "drqn": time_drqn(Path(folder, str(index)))}
            for name, figures in both.items():
                print(name, json.dumps(figures), flush=True)
                speeds[name].append(figures["steps_per_second"])
    theirs, ours = median(speeds["pfrl"]), median(speeds["drqn"])
    print(f"median steps/s: PFRL {theirs:.0f}, drqn {ours:.0f}, {ours / theirs:.2f} times as fast")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
