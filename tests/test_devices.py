"""Which device a run takes, on hosts whose cards and driver are made up."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from rig import small

from drqn import DrqnError
from drqn.cli.main import main
from drqn.common.config.settings import Settings
from drqn.common.log import log_once
from drqn.common.networks.precision import set_up_gpu
from drqn.common.types import Spaces
from drqn.tools import sweep
from drqn.training.device import choose_device

CAPABILITIES = {"H100": (9, 0), "T4": (7, 5), "V100": (7, 0)}


@pytest.fixture
def host(monkeypatch):
    def make(*cards, free=(9, 9, 9), cuda="13.0", starts=True):
        rows = (f"GPU-id{i}, {free[i]}, 535.2, {name}" for i, name in enumerate(cards))
        Path("nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo '{r}'\n" for r in rows))
        Path("nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        for name, function in {
            "is_available": lambda: bool(cards and cuda and starts),
            "init": lambda: None,
            "device_count": lambda: len(cards),
            "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"],
            "get_device_name": cards.__getitem__,
            "get_device_capability": lambda i: CAPABILITIES[cards[getattr(i, "index", i)]],
            "get_device_properties": lambda i: SimpleNamespace(uuid=f"id{i}"),
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    log_once.cache_clear()
    return make


def chosen(name):
    return str(choose_device(Settings(device=name)))


@pytest.mark.parametrize(
    ("cards", "how", "words"),
    [
        (["V100"], {}, "the V100 is too old for this torch; install a torch"),
        (["V100", "H100"], {}, "hide it with CUDA_VISIBLE_DEVICES=GPU-id1"),
        (["H100"], {"starts": False}, "CUDA 13.0 does not start on the H100 with driver 535.2"),
        (["H100"], {"cuda": None}, "install a CUDA build"),
    ],
)
def test_a_card_that_cannot_be_used_gets_one_line_with_the_mend(host, capsys, cards, how, words):
    host(*cards, **how)
    assert chosen("auto") == chosen("auto") == chosen("cpu") == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    with pytest.raises(DrqnError, match=words):
        chosen("cuda")


def test_nothing_is_said_of_no_card_or_of_cards_that_the_user_hid(host, capsys, monkeypatch):
    host()
    assert chosen("auto") == "cpu"
    host("H100", starts=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert chosen("auto") == "cpu"
    assert not capsys.readouterr().err


def test_a_run_takes_the_card_with_the_most_free_memory_unless_told_otherwise(host):
    host("H100", "T4", "H100", free=(5, "[N/A]", 70_000))
    assert [chosen(name) for name in ("auto", "cuda", "cuda:1")] == ["cuda:2", "cuda:2", "cuda:1"]
    with pytest.raises(DrqnError, match="torch sees 3 GPUs"):
        chosen("cuda:3")


def test_the_cells_of_a_sweep_are_spread_over_the_cards(host, monkeypatch):
    host("H100", "H100")
    devices = []

    def start(cell, share):
        devices.append(share["device"])
        return mock.Mock(device=share["device"])

    monkeypatch.setattr(sweep, "CellProcess", start)
    assert main(["sweep", "--env", "CartPole-v1", "--seeds", "4", "--jobs", "4"]) == 0
    assert devices == 2 * ["cuda:0", "cuda:1"]


@pytest.mark.parametrize(
    ("shape", "precision", "tf32"),
    [((84, 84, 1), "auto", True), ((84, 84, 1), "fp32", False), ((4,), "auto", False)],
)
def test_only_the_core_of_a_bf16_network_takes_tf32(host, shape, precision, tf32):
    host("H100")
    with mock.patch("torch.cuda.set_device"), mock.patch("torch.backends") as backends:
        set_up_gpu(small(precision=precision), Spaces(shape, 2), torch.device("cuda", 0), False)
    assert (backends.cudnn.allow_tf32, backends.cuda.matmul.allow_tf32) == (tf32, False)
