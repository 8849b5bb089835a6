"""Runs PFRL, TorchRL, RLlib and drqn in turn on the same work. Run nothing else meanwhile.

It installs the peers in build/peers. RLlib is cut off from the network by `unshare`.

usage: .venv/bin/python benchmarks/compare.py [ROUNDS [ENCODER…]]
"""

import json
import os
import subprocess
import sys
import sysconfig
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
SECONDS, FILL_SECONDS, RATIO = 15, 5, 4
PEERS = {  # the package, and what is fastest in bf16; see peers/workload.py
    "pfrl": ("pfrl==0.4.0", "encoder"),
    "torchrl": ("torchrl==0.15.0", "all"),
    "rllib": (f"ray[rllib]=={version('ray')}", "all"),
}
WORKLOAD = (
    f"--batch-size 32 --trace-length 20 --burn-in 0 --replay-ratio {RATIO} --num-envs 64 "
    "--hidden-size 512 --sampling uniform --target-interval 100 --weight-interval 50 "
    "--advantage-learning 0 --num-actors 1 --gamma 0.99 --learning-rate 5e-4 "
    "--q-head scalar --expectile 0.5 --sticky 0 --learning-starts 4000 --average-updates 1 "
    "--eval-episodes 0"
)
ENCODERS = {"nature": "--encoder nature", "resnet18": "--resnet-components 0 --resnet-channels 0"}
# drqn tunes the allocator of its own workers in this way.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
SEALED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def install(peer):
    """An environment of its own, which borrows torch and the rest from this one."""
    folder = ROOT / "build" / "peers" / f"venv-{peer}"
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "base.pth").write_text(sysconfig.get_path("purelib"))
        wanted = PEERS[peer][0], f"torch=={version('torch')}"
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        (folder / "installed").touch()
    return python


def time_peer(peer, python, encoder, scratch):
    script = ROOT / "benchmarks" / "peers" / f"{peer}_pong.py"
    command = [python, script, encoder, PEERS[peer][1], str(SECONDS)]
    variables = os.environ | ALLOCATOR | {"PYTHONPATH": str(ROOT)}
    if peer == "rllib":
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        command, variables = SEALED + command, variables | QUIET_RAY | {"HOME": str(scratch)}
    return json.loads(subprocess.check_output(command, env=variables).splitlines()[-1])


def time_drqn(encoder, scratch):
    flags = f"{WORKLOAD} {ENCODERS[encoder]} --max-time {FILL_SECONDS + SECONDS}".split()
    command = [sys.executable, "-m", "drqn", "train", *flags, "--run-dir", scratch]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads((scratch / "summary.json").read_text())


def main(rounds, encoders):
    pythons, speeds = {peer: install(peer) for peer in PEERS}, defaultdict(list)
    for encoder in rounds * encoders:
        for name in (*PEERS, "drqn"):
            with TemporaryDirectory() as scratch:
                if name in PEERS:
                    found = time_peer(name, pythons[name], encoder, Path(scratch))
                else:
                    found = time_drqn(encoder, Path(scratch))
            # Steps count only as far as they have been learned from: actors run a little ahead.
            speed = found["steps_per_second"] * found["replay_ratio"] / RATIO
            speeds[encoder, name].append(speed)
            print(f"{encoder} {name}: {speed:.0f} steps/s", flush=True)
    for (encoder, name), measured in speeds.items():
        times = median(speeds[encoder, "drqn"]) / median(measured)
        each = ", ".join(f"{speed:,.0f}" for speed in measured)
        print(f"| {encoder} | {name} | {each} | {median(measured):,.0f} | {times:.2f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:] or list(ENCODERS))
