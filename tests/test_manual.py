"""The manual's examples, as a user would type them."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

from runner import last_row

from drqn.cli.main import main
from drqn.cli.parser import parse
from drqn.common import registry
from drqn.runs.folder import RunFolder

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    words = (shlex.split(line.partition(" > ")[0], comments=True) for line in lines)
    return [
        line[1:] for line in words if line and line[0].endswith("drqn") and "--help" not in line
    ]


def test_the_tutorial_runs_from_its_first_line_to_its_last(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    page = "docs/tutorial.md"
    module, *examples = blocks(page, "python")
    Path("signpost.py").write_text(module)
    for command in commands(page):
        assert main(command) == 0
    for example in examples:
        exec(example, {})
    scores = {"lstm": [], "none": []}
    for core, listed in scores.items():
        for summary in Path("study").glob(f"core={core},*/summary.json"):
            listed.append(json.loads(summary.read_text())["eval_return_mean"])
    assert len(scores["lstm"]) == len(scores["none"]) == 3
    assert min(scores["lstm"]) > 0.95
    assert max(scores["none"]) < 0.5
    with Path("flicker.csv").open() as file:
        curve = [
            float(row["return_mean"]) for row in csv.DictReader(file) if "lstm" in row["group"]
        ]
    assert curve[0] > 0.95 > curve[-1]


def test_every_other_command_in_the_manual_is_one_that_drqn_takes():
    pages = ["README.md", *(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
    pages.remove("docs/extending.md")  # whose parts are registered by its own test
    listed = [command for page in pages for command in commands(page)]
    assert len(listed) > 20
    for command in listed:
        assert parse(command).command == command[0]


def test_the_manuals_own_parts_and_config_train():
    Path("mine.py").write_text("".join(blocks("docs/own-task.md", "python")))
    Path("c.toml").write_text(blocks("docs/usage.md", "toml")[0])
    (command,) = (words for words in commands("docs/own-task.md") if "mine:Leaky" in words)
    assert main([*command, "--serial", "--total-steps", "3000", "--eval-episodes", "1"]) == 0
    assert main(["sweep", "--config", "c.toml", "--dry-run"]) == 0


def test_the_parts_that_the_manual_adds_train_with_one_line_each_in_the_registry(monkeypatch):
    page = "docs/extending.md"
    for block in blocks(page, "python"):
        name = "drqn." + re.match(r"# (\S+)\.py", block)[1].replace("/", ".")
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        module.__package__ = name.rpartition(".")[0]
        exec(block, vars(module))
    lines = re.findall(r"^\| `([A-Z_]+)` \| `(.*),` \|$", (ROOT / page).read_text("utf-8"), re.M)
    for table, line in lines:
        monkeypatch.setitem(getattr(registry, table), *eval(f"{{{line}}}").popitem())
    (command,) = commands(page)
    assert main([*command, "--serial", "--total-steps", "3000", "--run-dir", "run"]) == 0
    assert 0 < last_row("run")["surprise"] < 1
    assert RunFolder("run").latest_checkpoint().tensors["online/core.first"].any()


def test_every_file_that_the_manual_names_is_there():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    named = set(re.findall(r"`((?:\w+/)+\w+\.py)`", text))
    assert len(named) > 20
    assert {name for name in named if not (ROOT / name).exists()} == set()
