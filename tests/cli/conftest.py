import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tdl
from tdl.cli import main


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    """A current folder with shop.csv, its spec shop.tdl, and its model m.tdlm."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TDL_DEBUG", raising=False)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.normal(50, 9, 60), "kind": rng.choice(["tea", "jam"], 60)})
    frame.to_csv("shop.csv", index=False)
    (tmp_path / "shop.tdl").write_text('data "shop.csv"\nmodel kde(bandwidth=0.4)\n')
    density = tdl.solve("shop.tdl").density
    density.save("m.tdlm")
    return density


@pytest.fixture
def run():
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def start():
    """Start a command in a process of its own, after some `setup` code."""
    started = []

    def start(*arguments, setup="", **streams):
        code = f"{setup}\nfrom tdl.cli import main\nmain()"
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        started.append(
            subprocess.Popen([sys.executable, "-c", code, *arguments], text=True, **streams)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
