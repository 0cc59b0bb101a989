import subprocess
import sys
import threading

import pytest

from tdl.errors import InputError
from tdl.threads import in_parallel


def test_blas_is_restored_when_the_first_of_two_threads_leaves_first():
    code = """
import threading, scipy.linalg, threadpoolctl
from tdl.threads import serial_blas

def show():
    print(*{pool["num_threads"] for pool in threadpoolctl.threadpool_info()})

def hold():
    with serial_blas():
        entered.set()
        release.wait()
        show()

entered, release, other = threading.Event(), threading.Event(), threading.Thread(target=hold)
threadpoolctl.threadpool_limits(3)
with serial_blas():
    other.start()
    entered.wait()
release.set()
other.join()
show()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "3"]


@pytest.mark.parametrize(
    ("own", "openmp", "threads"), [("3", "1", 3), ("", "1", 1), ("", "5,2", 5), ("1", "", 1)]
)
def test_the_pool_obeys_the_settings(monkeypatch, own, openmp, threads):
    monkeypatch.setenv("TDL_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    together = threading.Barrier(threads)

    def meet(_):
        together.wait(60)
        return threading.get_ident()

    assert len(set(in_parallel(meet, range(20 * threads)))) == threads


@pytest.mark.parametrize("value", ["0", "-1", "many"])
def test_a_bad_setting_is_named(monkeypatch, value):
    monkeypatch.setenv("TDL_THREADS", value)
    with pytest.raises(InputError, match="TDL_THREADS must be"):
        in_parallel(abs, [1, 2])
