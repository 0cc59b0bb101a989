"""Finding and installing the Ipopt program, with a stand-in for the library that downloads it."""

import os
import signal
import subprocess
import sys

import pytest

from tdl.errors import SolverError
from tdl_backends import ipopt_program

RATTLER = """
import os, time, types

Gateway = dict
VirtualPackage = types.SimpleNamespace(detect=list)

async def solve(channels, specs, exclude_newer, **_):
    assert specs == ["ipopt==3.14.19"] and exclude_newer.year == 2026
    return [types.SimpleNamespace(size=size) for size in (50_000_000, 1_200_000)]

async def install(records, prefix, **_):
    (prefix / {program!r}).parent.mkdir(parents=True, exist_ok=True)
    (prefix / {program!r}).touch()
    if os.environ.get("NETWORK") == "down":
        raise OSError("no route")
    if os.environ.get("NETWORK") == "slow":
        time.sleep(600)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "rattler.py").write_text(RATTLER.format(program=str(ipopt_program.PROGRAM)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("TDL_NO_DOWNLOAD", raising=False)
    monkeypatch.setattr(ipopt_program, "_home", lambda: tmp_path / "home")
    return tmp_path / "home"


def test_it_is_installed_once_and_announced_with_its_size(home, capsys):
    assert ipopt_program.find_ipopt() == ipopt_program.find_ipopt()
    said = capsys.readouterr().err
    assert said.count("Ipopt 3.14.19 from conda-forge") == 1 and "downloading 51 MB" in said


def test_a_switch_forbids_the_download_but_not_a_program_that_is_there(home, monkeypatch):
    monkeypatch.setenv("TDL_NO_DOWNLOAD", "1")
    with pytest.raises(SolverError, match="TDL_NO_DOWNLOAD forbids"):
        ipopt_program.find_ipopt()
    assert not home.exists()
    monkeypatch.setenv("TDL_NO_DOWNLOAD", "0")
    installed = ipopt_program.find_ipopt()
    monkeypatch.setenv("TDL_NO_DOWNLOAD", "1")
    assert ipopt_program.find_ipopt() == installed


def test_an_unfinished_install_is_not_used(home):
    unfinished = home / "environment-other" / ipopt_program.PROGRAM
    unfinished.parent.mkdir(parents=True)
    unfinished.touch()
    assert ipopt_program.find_ipopt() != str(unfinished)


def test_a_failed_install_leaves_nothing(home, monkeypatch):
    monkeypatch.setenv("NETWORK", "down")
    with pytest.raises(SolverError, match=r"could not be installed.*no route"):
        ipopt_program.find_ipopt()
    assert not list(home.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals")
def test_ctrl_c_leaves_nothing(home, monkeypatch):
    monkeypatch.setenv("NETWORK", "slow")
    code = f"""
import pathlib, signal
from tdl_backends import ipopt_program
signal.signal(signal.SIGINT, signal.default_int_handler)
ipopt_program._home = lambda: pathlib.Path({str(home)!r})
ipopt_program.find_ipopt()
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as run:
        assert "tdl: downloading 51 MB\n" in iter(run.stderr.readline, "")
        assert list(home.iterdir())
        run.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in run.stderr.read()
    assert not list(home.iterdir())
