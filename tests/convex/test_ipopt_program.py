"""Finding and installing the Ipopt program, with the download replaced."""

import pytest

from tdl.errors import SolverError
from tdl_backends import ipopt_program


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(ipopt_program, "_home", lambda: tmp_path)
    monkeypatch.setenv("PATH", "")
    return tmp_path


async def unpack(prefix):
    (prefix / ipopt_program.PROGRAM).parent.mkdir(parents=True)
    (prefix / ipopt_program.PROGRAM).touch()


def test_it_is_installed_once_and_announced(home, monkeypatch, capsys):
    monkeypatch.setattr(ipopt_program, "_fetch", unpack)
    assert ipopt_program.find_ipopt() == ipopt_program.find_ipopt()
    assert capsys.readouterr().err.count("conda-forge") == 1


def test_an_unfinished_install_is_not_used(home, monkeypatch):
    monkeypatch.setattr(ipopt_program, "_fetch", unpack)
    unfinished = home / "environment-other" / ipopt_program.PROGRAM
    unfinished.parent.mkdir(parents=True)
    unfinished.touch()
    assert ipopt_program.find_ipopt() != str(unfinished)


def test_a_failed_install_leaves_nothing(home, monkeypatch):
    async def fail(prefix):
        raise OSError("no route")

    monkeypatch.setattr(ipopt_program, "_fetch", fail)
    with pytest.raises(SolverError, match=r"could not be installed.*no route"):
        ipopt_program.find_ipopt()
    assert not list(home.iterdir())
