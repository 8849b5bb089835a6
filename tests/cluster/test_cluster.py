"""The files in deploy/, on SSH hosts in namespaces that have no way out."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from drqn.distributed.redis_binary import redis_server

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).resolve().parents[2]
WORKERS = ("worker1", "worker2")
FLAGS = ["--env", "my_envs:Recall-v0", "--env-kwargs", '{"delay": 3}', "--log-interval", "500"]
FLAGS += ["--hidden-size", "32", "--epsilon-steps", "1e4", "--total-steps", "1e9"]

# SLURM's two commands, as far as the script uses them.
SRUN = """#!/bin/bash
[[ $1 == --het-group=1 ]] || exit 1
while [[ $1 == --* ]]; do shift; done
for host in worker1 worker2; do
  { export -p | grep RAY_; echo "exec $*"; } | ssh -o StrictHostKeyChecking=no $host bash -l &
done
trap 'for host in worker1 worker2; do ssh $host bash -lc "\\"ray stop --force\\""; done' EXIT
wait
"""
SCONTROL = '#!/bin/bash\necho "$*" >>~/scontrol.log\n'


class Hosts:
    def __init__(self, state):
        self.state = state
        places = {"HOSTS_STATE": state, "HOSTS_VENV": sys.prefix, "HOSTS_SHARE": ROOT}
        places["HOSTS_CODE"] = ROOT  # the environment may have another checkout installed
        self.environment = os.environ | {name: str(path) for name, path in places.items()}

    def start(self, *words, **options):
        command = [Path(__file__).with_name("hosts"), *words]
        return subprocess.Popen(command, env=self.environment, stdin=subprocess.DEVNULL, **options)

    def __call__(self, *words):
        process = self.start(*words, stdout=subprocess.PIPE, text=True)
        said = process.communicate(timeout=300)[0]
        assert process.returncode == 0, said
        return said

    def home(self, host):
        return self.state / host / "home" / "host"

    def processes(self, host):
        return self("exec", host, "ps", "-ww", "-eo", "args")

    def actors(self):
        return [self.processes(host).count("ray::ActorWorker") for host in ("head", *WORKERS)]

    def signal(self, name, pattern):
        listed = self("exec", "head", "ps", "-ww", "-eo", "pid,args")
        self("exec", "head", "kill", f"-{name}", re.search(rf"(\d+) {pattern}", listed)[1])

    def rows(self, run):
        path = self.home("head") / run / "metrics.jsonl"
        return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []

    def await_row(self, run, condition, seconds=240):
        """A row that is logged from now on."""
        seen, began = len(self.rows(run)), time.monotonic()
        while not (rows := list(filter(condition, self.rows(run)[seen:]))):
            assert time.monotonic() - began < seconds, self.rows(run)[-1:]
            time.sleep(0.5)
        print(f"after {time.monotonic() - began:.0f} s: {rows[0]}")
        return rows[0]


@pytest.fixture
def hosts(tmp_path):
    rig = Hosts(tmp_path / "hosts")
    rig("up", "2")
    try:
        shutil.copy(ROOT / "tests" / "toy_envs.py", rig.home("head") / "my_envs.py")
        # The hosts cannot download Redis, and none but the head needs it.
        (rig.home("head") / "bin").mkdir()
        (rig.home("head") / "bin" / "redis-server").symlink_to(redis_server())
        yield rig
    finally:
        rig("down")


def on_head(*command):
    return ["exec", "head", "sh", "-c", 'PATH=~/bin:$PATH exec "$@"', "sh", *command]


def cluster_file():
    """deploy/local.yaml for hosts that have drqn installed already, one CPU each and no GPU."""
    config = yaml.safe_load((ROOT / "deploy" / "local.yaml").read_text())
    config["provider"] |= {"head_ip": "10.77.0.10", "worker_ips": ["10.77.0.11", "10.77.0.12"]}
    config["auth"]["ssh_user"] = "root"
    config |= {"file_mounts": {}, "setup_commands": [], "head_setup_commands": []}
    small = " --node-ip-address=$(hostname -i) --object-store-memory=100000000"
    config["head_start_ray_commands"][-1] += small
    config["worker_start_ray_commands"][-1] += small + " --num-cpus=1"
    return yaml.safe_dump(config)


def test_training_spreads_over_workers_and_outlasts_the_loss_of_one(hosts):
    (hosts.home("launcher") / "cluster.yaml").write_text(cluster_file())
    hosts("exec", "launcher", "ray", "up", "--yes", "cluster.yaml")
    command = ["drqn", "train", *FLAGS, "--address", "auto", "--num-actors", "2", "--run-dir", "r"]
    with Path("said").open("w") as said:
        driver = hosts.start(*on_head(*command), stdout=said, stderr=said)

    hosts.await_row("r", lambda row: row["live_actors"] == 2 and row["updates"])
    assert hosts.actors() == [0, 1, 1]
    listening = hosts("exec", "head", "ss", "--no-header", "--listening", "--tcp", "-np")
    (redis,) = (line.split()[3] for line in listening.splitlines() if "redis-server" in line)
    assert redis.startswith("10.77.0.10:")
    check_reachable = f"exec 3<>/dev/tcp/{redis.replace(':', '/')}; echo PING >&3; head -1 <&3"
    assert hosts("exec", "worker1", "bash", "-c", check_reachable).startswith("-NOAUTH")
    for host in ("head", *WORKERS):  # both secrets are 64 hex digits
        assert not re.search(r"\b[0-9a-f]{64}\b", hosts.processes(host))
    stranger = on_head("env", "RAY_AUTH_TOKEN=wrong", *command[:-1], "other")
    refusal = hosts.start(*stranger, stderr=subprocess.PIPE, text=True).communicate(timeout=60)[1]
    assert "drqn: Could not join the Ray cluster at --address auto (Authentication" in refusal

    hosts("link", "worker2", "down")
    alone = hosts.await_row("r", lambda row: row["live_actors"] == 1)
    hosts.await_row("r", lambda row: row["updates"] > alone["updates"] + 100)
    hosts("link", "worker2", "up")
    hosts.await_row("r", lambda row: row["live_actors"] == 2 and row["actor_return_mean"] > 0.9)
    assert hosts.actors() == [0, 1, 1]

    hosts.signal("TERM", r"\S+ \S+/drqn train")
    driver.wait(30)
    print(Path("said").read_text())
    assert "actors wait for a free CPU" in Path("said").read_text()
    steps = [row["env_steps"] for row in hosts.rows("r")]
    assert steps == sorted(set(steps))
    assert json.loads(hosts(*on_head("drqn", "eval", "r", "--json")))["return_mean"] > 0.9
    assert "redis-server" not in hosts.processes("head")
    assert not list(hosts.home("worker1").glob(".cache/huggingface"))

    hosts("exec", "launcher", "ray", "down", "--yes", "cluster.yaml")
    deadline = time.monotonic() + 180  # workers end once they miss the head
    while any("raylet" in hosts.processes(host) for host in ("head", *WORKERS)):
        assert time.monotonic() < deadline
        time.sleep(2)


def test_the_slurm_script_saves_requeues_and_resumes(hosts):
    home = hosts.home("head")
    shutil.copy(hosts.state / "key", home / ".ssh" / "id_ed25519")
    for name, script in (("srun", SRUN), ("scontrol", SCONTROL)):
        (home / "bin" / name).write_text(script)
        (home / "bin" / name).chmod(0o755)
    for host in WORKERS:
        shutil.copy(hosts.home(host) / ".bashrc", hosts.home(host) / ".profile")
    job = ["SLURM_JOB_ID=7", "SLURMD_NODENAME=head"]
    job += ["SLURM_JOB_NUM_NODES_HET_GROUP_1=2", "SLURM_CPUS_PER_TASK_HET_GROUP_1=1"]
    job += ["bash", str(ROOT / "deploy" / "slurm.sh"), *FLAGS, "--device", "cpu"]
    for _ in range(2):
        batch = hosts.start(*on_head("env", *job))
        hosts.await_row("runs/slurm-7", lambda row: row["live_actors"] == 2 and row["td_loss"])
        hosts.signal("USR1", r"bash \S+slurm.sh")
        assert batch.wait(90) == 0
        saved = json.loads((home / "runs/slurm-7/summary.json").read_text())
        steps = [row["env_steps"] for row in hosts.rows("runs/slurm-7")]
        assert steps == sorted(set(steps))
        assert steps[-1] == saved["env_steps"]
    assert (home / "scontrol.log").read_text() == 2 * "requeue 7\n"
    assert len(list((home / "runs/slurm-7/checkpoints").glob("step-*"))) == 2
