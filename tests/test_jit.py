"""The cache of compiled loops, as fresh processes meet it."""

import os
import subprocess
import sys

import pytest

OUTER = """
import inner
from inner import OFFSET
from tdl.jit import compiled

@compiled
def outer(x):
    return inner.scaled(x) + OFFSET

print(outer(1), sum(outer.stats.cache_hits.values()))
"""
INNER = """
from tdl.jit import inlined
from offset import OFFSET

@inlined
def scaled(x):
    return {} * x
"""


@pytest.fixture
def run(tmp_path):
    """The loop's result and its number of cache hits, for a user who has no writable home."""
    (tmp_path / "outer.py").write_text(OUTER)
    (tmp_path / "home").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))

    def run(factor, offset):
        (tmp_path / "inner.py").write_text(INNER.format(factor))
        (tmp_path / "offset.py").write_text(f"OFFSET = {offset}")
        command = [sys.executable, "-B", tmp_path / "outer.py"]
        return subprocess.check_output(command, env=os.environ | homes, text=True).strip()

    return run


def test_the_cache_is_used_until_another_file_changes(run):
    assert [run(2, 10), run(2, 10), run(3, 10), run(3, 20)] == ["12 0", "12 1", "13 0", "23 0"]


def test_it_compiles_where_no_folder_is_writable(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert run(2, 10) == "12 0"
