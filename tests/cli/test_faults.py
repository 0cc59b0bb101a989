import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from tdl.cli import main

posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals and devices")
full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (ZeroDivisionError("oops"), "unexpected ZeroDivisionError"),
        (SystemExit(0), "unexpected SystemExit"),
        (MemoryError(), "out of memory"),
        (KeyboardInterrupt(), "interrupted"),
    ],
)
def test_a_plugins_fault_ends_in_a_message(run, monkeypatch, fault, message):
    def build(self, task):
        raise fault

    old = Path("m.tdlm").read_bytes()
    monkeypatch.setattr("tdl_families.kde.Kde.build", build)
    errors = run("solve", "shop.tdl", "-o", "m.tdlm", status=1).stderr
    assert message in errors and "Traceback" not in errors
    assert Path("m.tdlm").read_bytes() == old
    monkeypatch.setenv("TDL_DEBUG", "1")
    assert "Traceback" in run("solve", "shop.tdl", status=1).stderr


@posix
def test_a_closed_pipe(start):
    process = start("sample", "m.tdlm", "-n", "200000")
    assert process.stdout.readline() == "price,kind\n"
    process.stdout.close()
    assert process.stderr.read().splitlines() == [
        "error: the output pipe was closed before everything was written"
    ]
    assert process.wait() == 1


@full_disk
def test_a_full_disk_under_standard_output(start):
    with open("/dev/full", "w") as full:
        process = start("ask", "m.tdlm", "mean(price)", stdout=full)
    assert process.communicate()[1] == "error: No space left on device\n"
    assert process.returncode == 1


@full_disk
def test_a_full_disk_under_the_model(run):
    assert "No space left" in run("solve", "shop.tdl", "-o", "/dev/full", status=1).stderr


@posix
@pytest.mark.parametrize(
    "work", ["time.sleep(600)", "hashlib.pbkdf2_hmac('sha256', b'a', b'b', 2**31 - 1)"]
)
def test_ctrl_c_ends_a_solve_even_in_native_code(start, work):
    setup = f"""
import hashlib, signal, threading, time, tdl_families.kde, tdl.cli.faults
signal.signal(signal.SIGINT, signal.default_int_handler)
tdl.cli.faults.GRACE_SECONDS = 0.5
def build(self, task):
    threading.Timer(0.05, print, ["busy"]).start()
    {work}
tdl_families.kde.Kde.build = build
"""
    old = Path("m.tdlm").read_bytes()
    process = start("solve", "shop.tdl", "-o", "m.tdlm", setup=setup)
    assert "busy\n" in iter(process.stderr.readline, "")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 1
    assert set(process.stderr.read().splitlines()) == {"error: interrupted"}
    assert Path("m.tdlm").read_bytes() == old


@posix
def test_a_terminal_gets_a_bar_and_a_noisy_solver_cannot_spoil_the_json(start, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    setup = """
import os, tdl_families.kde
build = tdl_families.kde.Kde.build
tdl_families.kde.Kde.build = lambda *given: os.write(1, b"chatter") and build(*given)
"""
    screen, terminal = os.openpty()
    process = start("solve", "shop.tdl", "--json", setup=setup, stderr=terminal)
    shown = b""
    os.close(terminal)
    with open(screen, "rb", 0) as display:
        while b"wrote" not in shown and (more := display.read(4096)):
            shown += more
        assert json.loads(process.communicate()[0])["status"] == "optimal"
    assert b"chatter" in shown and b"\x1b[?25h" in shown


@posix
@pytest.mark.parametrize("phase", ["__init__", "solve"])
def test_ctrl_c_ends_a_solve_while_scs_holds_the_signal(start, phase):
    # As each call of this phase begins, SCS is given a long task of the same kind.
    setup = f"""
import os, signal, threading, numpy, scipy.sparse, scs
signal.signal(signal.SIGINT, signal.default_int_handler)
rng, real = numpy.random.default_rng(0), scs.SCS.{phase}
size = 1000 if "{phase}" == "__init__" else 100
data = dict(A=scipy.sparse.csc_array(rng.normal(size=(2 * size, size))), b=rng.random(2 * size))
task = dict(data, c=rng.normal(size=size)), dict(l=2 * size)
endless = dict(verbose=False, eps_abs=0, eps_rel=0, eps_infeas=0, max_iters=10**9)
def slow(self, *arguments, **options):
    scs.SCS.{phase} = real
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    solver = scs.SCS(*task, **endless)
    if "{phase}" == "solve":
        solver.solve()
    return real(self, *arguments, **options)
scs.SCS.{phase} = slow
"""
    Path("s.tdl").write_text('data "shop.csv"\nmodel sv_mixture\nminimize norm')
    process = start("solve", "s.tdl", "--backend", "scs", setup=setup)
    assert "error: interrupted" in process.communicate()[1]
    assert process.returncode == 1 and not Path("s.tdlm").exists()


def test_windows_leaves_a_glob_for_tdl(monkeypatch, capsys):
    for name in ("part1.csv", "part2.csv"):
        Path(name).write_bytes(Path("shop.csv").read_bytes())
    monkeypatch.setattr("click.core.os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    monkeypatch.setattr("sys.argv", ["tdl", "init", "part*.csv"])
    main(standalone_mode=False)
    assert 'data "part*.csv"' in capsys.readouterr().out
