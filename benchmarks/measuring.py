"""Wall time and peak memory, of a call and of a whole process."""

import os
import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass


@dataclass
class Measured:
    seconds: float
    megabytes: float | str = ""
    value: object = None


def call(work, repeats=3, memory=True):
    """The best of `repeats` calls, and the peak of what one more allocates."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - began)
    if not memory or min(times) > 5:
        return Measured(min(times), value=value)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Measured(min(times), peak / 2**20, value)


# A child's peak memory counts its parent's at the fork, so a small parent starts and times it.
_STARTER = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(bool(status))
"""


def process(*arguments, repeats=1):
    """The best of `repeats` runs of Python with these arguments; the value is what it printed."""
    command, runs = [sys.executable, "-c", _STARTER, sys.executable, *map(os.fspath, arguments)], []
    for _ in range(repeats):
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        runs.append(Measured(*map(float, done.stderr.split()), done.stdout))
    return min(runs, key=lambda run: run.seconds)


def compared(job, ours, peer=None, theirs=None, check=""):
    """One row of the table."""
    return {
        "job": job,
        "tdl, s": ours.seconds,
        "MB": ours.megabytes,
        "peer": peer or "",
        "peer, s": theirs.seconds if theirs else "",
        "peer, MB": theirs.megabytes if theirs else "",
        "ratio": theirs.seconds / ours.seconds if theirs else "",
        "accuracy": check,
    }
