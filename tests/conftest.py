from pathlib import Path

import pytest
import torch
from hypothesis import settings
from rig import Rig

from drqn.distributed.services import private_services

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
torch.set_num_threads(1)

SLOWEST = (
    "test_lost_work",
    "test_awkward",
    "test_ray",
    "test_processes",
    "test_first_gpu",
    "test_faults",
    "test_manual",
)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left with one at the end."""
    ranks = {name: rank for rank, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def redis_url():
    with private_services(redis=True, ray=False) as services:
        yield services.redis_url


@pytest.fixture
def make_rig(redis_url):
    rigs = []

    def make(**changes):
        rigs.append(Rig(redis_url, **changes))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.store.clear()


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # So that sys.path is restored, and no test finds the modules of the one before it.
    monkeypatch.syspath_prepend(Path(__file__).parent)
