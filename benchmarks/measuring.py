"""Processor time and peak memory, of a call and of a whole process."""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass
class Measured:
    """`seconds` are the processor's. Only a process has `wall` seconds and `megabytes`."""

    seconds: float
    value: object = None
    wall: float = 0.0
    megabytes: float = 0.0


def _clock():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def call(work, repeats=3):
    """The best of `repeats` calls, with any program that they run."""
    times = []
    for _ in range(repeats):
        began = _clock()
        value = work()
        times.append(_clock() - began)
    return Measured(min(times), value)


# A child's peak memory counts its parent's at the fork, so a small parent starts and times it.
_STARTER = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
wall = time.perf_counter() - began
print(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(bool(status))
"""


def process(*arguments, repeats=1):
    """The best of `repeats` runs of Python with these arguments; the value is what it printed."""
    command, runs = [sys.executable, "-c", _STARTER, sys.executable, *map(os.fspath, arguments)], []
    for _ in range(repeats):
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        seconds, *others = map(float, done.stderr.split())
        runs.append(Measured(seconds, done.stdout, *others))
    return min(runs, key=lambda run: run.seconds)


def compared(job, ours, peers):
    """One row of a table, against the fastest of the named `peers`."""
    name = min(peers, key=lambda name: peers[name].seconds)
    theirs = peers[name].seconds
    ratio = theirs / ours.seconds
    shown = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"
    return {
        "job": job,
        "tdl": ours.seconds,
        "peer": name,
        "its seconds": theirs,
        "ratio": shown if ratio >= 1 else f"**{shown}**",
    }
