"""What can be checked of deploy/ without hosts. `make test-cluster` does the rest."""

import io
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from zipfile import ZipFile

import pytest

from drqn.launch.bundle import pack_code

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
