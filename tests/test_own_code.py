"""A run knows the code that it was trained with."""

import csv
import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from projects import BRIEF, ENV, edit, write_project

import drqn
from drqn.cli.main import main
from drqn.common.custom_code import read_code
from drqn.runs.folder import RunFolder
from drqn.training.resolve import resolve


@pytest.fixture(autouse=True)
def _project():
    write_project("a", pay=1)
    with chdir("a"):
        drqn.train(**BRIEF, run_dir="run")


def score(run, **options):
    return drqn.evaluate(run, episodes=1, **options).return_mean


def test_a_run_records_the_modules_that_it_imported_with_a_copy():
    (version,) = json.loads(Path("a/run/code.json").read_text())["versions"]
    assert set(version) == {"mine", "rules"}
    (copy,) = Path("a/run/code").glob("*/rules.py")
    assert copy.read_text() == "PAY = 1"


def test_a_copied_or_moved_project_works_from_its_new_place():
    shutil.copytree("a", "b")
    edit("a", pay=2)
    assert score("b/run") == 1
    assert drqn.train(run_dir="b/run", total_steps=512).eval_return_mean == 1
    assert drqn.train(config="b/run/config.toml", run_dir="new").eval_return_mean == 1
    shutil.rmtree("a")
    Path("b").rename("c")
    assert score("c/run") == 1


def test_a_run_from_before_records_were_kept_also_follows_its_project():
    Path("a/run/code.json").unlink()
    shutil.copytree("a", "b")
    edit("a", pay=2)
    assert score("b/run") == 1


@pytest.mark.parametrize("edited", ["a", "b"])
def test_after_an_edit_a_run_is_scored_or_resumed_only_on_request(edited):
    shutil.copytree("a", "b")
    edit(edited, pay=2)
    run = f"{edited}/run"
    for use in (lambda: score(run), lambda: drqn.train(run_dir=run, total_steps=512)):
        with pytest.raises(drqn.DrqnError, match="other code than that of rules"):
            use()
    assert score(run, env_dir=edited) == 2
    assert score(run, env_dir=next(Path(run, "code").iterdir())) == 1
    drqn.load_policy(run)  # which needs none of it


def test_resuming_under_new_code_gives_up_the_old_tasks_best():
    edit("a", pay=0)
    drqn.train(run_dir="a/run", total_steps=1024, env_dir="a")
    assert RunFolder("a/run").best_checkpoint().header.score == score("a/run") == 0


def test_the_same_command_after_an_edit_is_another_experiment():
    with chdir("a"):
        first = drqn.train(**BRIEF)
        edit(".", pay=2)
        second, again = drqn.train(**BRIEF), drqn.train(**BRIEF)
    assert first.run_dir != second.run_dir == again.run_dir
    assert (first.eval_return_mean, second.eval_return_mean) == (1, 2)


def test_line_finished_and_other_files_are_no_edit():
    Path("a/mine.py").write_bytes(Path("a/mine.py").read_bytes().replace(b"\n", b"\r\n"))
    Path("a/notes.py").write_text("import mine")
    assert score("a/run") == 1


def test_a_plot_scores_each_run_under_its_own_code_and_keeps_them_apart():
    write_project("b", pay=2)
    drqn.train(**BRIEF, run_dir="b/run", env_dir="b", seed=1)
    assert main(["plot", "a/run", "b/run", "--flicker", "0", "--episodes", "1"]) == 0
    with Path("plot.csv").open() as file:
        assert [row["return_mean"] for row in csv.DictReader(file)] == ["1.0", "2.0"]


def test_a_sweep_does_not_take_cells_of_other_code_for_finished(capsys):
    sweep = ["sweep", "--env", "mine:Task", "--env-dir", "a", "--hidden-size", "4"]
    Path("study").mkdir()
    shutil.copytree("a/run", "study/run")
    assert main([*sweep, "--out", "study", "--dry-run"]) == 0
    edit("a", pay=2)
    assert main([*sweep, "--out", "study", "--dry-run"]) == 1
    assert "a run with other code" in capsys.readouterr().err


def test_a_process_that_starts_after_an_edit_gets_the_code_that_was_recorded():
    request = resolve(None, None, BRIEF | {"env_dir": "a", "isolate_envs": True})
    edit("a", pay=2)
    envs = request.factory.flickering_env(request.settings, 1, np.random.default_rng(0))
    assert envs.step(envs.inputs.prev_action * 0).returns.tolist() == [1]
    envs.close()


@pytest.mark.parametrize("module", ["mine", "sent.mine"])
def test_code_inside_a_run_folder_is_never_imported_unasked(module, monkeypatch):
    Path("a/run").rename("sent")
    shutil.rmtree("a")
    record = json.loads(Path("sent/code.json").read_text())
    Path("sent/code.json").write_text(json.dumps(record | {"folder": "." * len(module.split("."))}))
    config = Path("sent/config.toml")
    config.write_text(config.read_text().replace("mine:Task", f"{module}:Task"))
    Path("sent/mine.py").write_text(f"open({str(Path('touched').resolve())!r}, 'w')")
    monkeypatch.syspath_prepend(".")  # as `python -m drqn` has it
    for folder, run in ((".", "sent"), ("sent", ".")):
        with chdir(folder):
            assert main(["eval", run]) == main(["train", "--run-dir", run]) == 1
    assert not Path("touched").exists()


def test_packages_and_imports_by_name_or_in_a_function_are_followed():
    Path("pack/levels").mkdir(parents=True)
    files = {
        "__init__": "",
        "task": ENV.format(package=".") + "\ndef later():\n    from .levels import load",
        "rules": "PAY = 1",
        "plots": "",
        "levels/load": "from importlib import import_module\nimport_module(f'.{1}', __package__)",
        "levels/first": "",
    }
    for name, text in files.items():
        Path(f"pack/{name}.py").write_text(text)
    assert set(read_code(["pack.task"], Path()).sources) == {
        "pack", "pack.task", "pack.rules", "pack.levels.load", "pack.levels.first"
    }  # fmt: skip


def test_a_part_may_be_named_with_its_files_suffix():
    Path("a/bonus.py").write_text("def none(actions, rewards): return 0 * rewards")
    result = drqn.train(**BRIEF, env_dir="a", shaping="bonus.py:none", run_dir="shaped")
    assert result.eval_return_mean == 1
