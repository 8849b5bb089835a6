"""What can be checked of deploy/ without hosts. `make test-cluster` does the rest."""

import io
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from zipfile import ZipFile

import pytest
import torch
import yaml

from drqn.distributed.bundle import pack_code

DEPLOY = Path(__file__).parents[1] / "deploy"

# In a process of its own, since Ray reads its environment when it is first imported.
VALIDATE = """
import sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
for path in sys.argv[1:]:
    config = prepare_config(yaml.safe_load(open(path)))
    validate_config(config)
    assert config["auth_mode"] == "token"
"""


def test_the_cluster_files_pass_rays_own_check():
    files = [DEPLOY / f"{provider}.yaml" for provider in ("local", "aws", "gcp")]
    assert subprocess.run([sys.executable, "-c", VALIDATE, *files], check=False).returncode == 0


def cluster_file(provider):
    return yaml.safe_load((DEPLOY / f"{provider}.yaml").read_text())


def machines(provider):
    """The head's settings, and the workers'."""
    types = cluster_file(provider)["available_node_types"]
    return types["learner"]["node_config"], types["actors"]["node_config"]


def test_no_heads_setup_passes_without_a_gpu():
    providers = ("local", "aws", "gcp")
    (check,) = {cluster_file(provider)["head_setup_commands"][-1] for provider in providers}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    environment = os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(check, shell=True, env=environment, capture_output=True, text=True)
    assert done.returncode
    assert re.search("CUDA|NVIDIA", done.stderr.splitlines()[-1])


@pytest.mark.parametrize(("provider", "client"), [("aws", "boto3"), ("gcp", "google-api-python")])
def test_the_user_is_told_to_install_the_client_that_the_head_gets(provider, client):
    on_head = cluster_file(provider)["head_setup_commands"][0].partition("constraints.txt ")[2]
    assert client in on_head
    assert f"`pip install {on_head}`" in (DEPLOY / f"{provider}.yaml").read_text()


def test_aws_leaves_neither_the_image_nor_the_containers_gpu_to_ray():
    head, worker = machines("aws")
    assert head["ImageId"] == worker["ImageId"]
    assert head["ImageId"].lower() not in ("", "latest_dlami")  # Ray's own has CUDA 11.2
    assert not worker["ImageId"].startswith("resolve:ssm:")  # the head may not look it up
    docker = cluster_file("aws")["docker"]
    assert "--gpus=all" in docker["head_run_options"]
    assert "run_options" not in docker  # workers have no GPU to ask for
    ray = re.search(r"^ray==(.+)", (DEPLOY.parent / "constraints.txt").read_text(), re.MULTILINE)
    assert docker["image"].startswith(f"rayproject/ray:{ray[1]}-")


def test_gcp_boots_what_a_g2_machine_takes_and_waits_for_the_driver():
    head, worker = machines("gcp")
    disk, workers_disk = (machine["disks"][0]["initializeParams"] for machine in (head, worker))
    assert disk["sourceImage"] == workers_disk["sourceImage"]
    assert "deeplearning-platform-release" not in disk["sourceImage"]
    config = cluster_file("gcp")
    zone = config["provider"]["availability_zone"]
    assert disk["diskType"] == workers_disk["diskType"] == f"zones/{zone}/diskTypes/pd-balanced"
    assert head["scheduling"] == {"onHostMaintenance": "TERMINATE"}
    assert "docker" not in config  # the image has none
    assert "until nvidia-smi" in config["head_setup_commands"][-2]


@pytest.mark.skipif(not torch.version.cuda, reason="this torch is not built for CUDA")
def test_gcps_driver_is_new_enough_for_torch():
    oldest = {"12": 525, "13": 580}[torch.version.cuda.partition(".")[0]]
    image = machines("gcp")[0]["disks"][0]["initializeParams"]["sourceImage"]
    assert int(image.rpartition("-nvidia-")[2]) >= oldest


def test_slurm_is_asked_for_a_gpu_on_the_first_node_alone():
    lines = re.findall(r"^#SBATCH (.+)", (DEPLOY / "slurm.sh").read_text(), re.MULTILINE)
    learner, actors = " ".join(lines).split("hetjob")
    assert {"--nodes=1", "--gpus=1"} <= set(learner.split())  # sbatch wants a GPU for each node
    assert "gpu" not in actors


@pytest.mark.parametrize(("flags", "device"), [([], "cuda"), (["--device", "cpu"], "cpu")])
def test_a_slurm_job_asks_for_the_gpu_by_default_and_fails_with_its_run(tmp_path, flags, device):
    stand_in = tmp_path / "drqn"
    stand_in.write_text('#!/bin/sh\necho "$@"\nexit 3\n')
    stand_in.chmod(0o755)
    environment = {"PATH": os.pathsep.join([str(tmp_path), os.defpath]), "SLURM_JOB_ID": "7"}
    command = ["bash", DEPLOY / "slurm.sh", "pong", *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=30)
    assert done.returncode == 3
    assert re.findall(r"--device (\S+)", done.stdout)[-1] == device


@pytest.mark.parametrize("namespace", [False, True])
def test_workers_are_sent_code_and_its_packages_data_but_nothing_else(monkeypatch, namespace):
    wanted = ["helper.py", "mazes/levels/one.txt", "mazes/maze.py"]
    wanted += [] if namespace else ["mazes/__init__.py"]
    for name in [*wanted, "key.pem", "redis.toml", "runs/a/x.py", "mazes/.env", ".ray/auth_token"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    monkeypatch.syspath_prepend(Path.cwd())
    import_module("mazes.maze")
    try:
        assert set(ZipFile(io.BytesIO(pack_code(Path.cwd()))).namelist()) == set(wanted)
    finally:
        del sys.modules["mazes"], sys.modules["mazes.maze"]
