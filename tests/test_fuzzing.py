"""A little of benchmarks/fuzz.py."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("parser", ["chunks", "replay", "checkpoints", "settings"])
def test_damaged_input_is_read_or_refused_in_one_sentence(parser, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    from fuzz import fuzz

    assert set(fuzz(parser, range(500))) == {"read", "refused"}
