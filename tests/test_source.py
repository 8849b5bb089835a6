"""The conventions that keep the source readable."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("actors", "common", "drqn", "learner", "replay_server")
FILES = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]


def test_every_module_and_class_says_what_it_is():
    silent = [
        f"{path.name}: {getattr(node, 'name', '')}"
        for path in FILES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert len(FILES) > 100
    assert not silent


def test_no_folder_has_over_sixteen_modules():
    assert max(Counter(path.parent for path in FILES).values()) <= 16
