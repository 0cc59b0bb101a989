"""How long work says where it is, without knowing who listens.

A `step` is logged to the logger "tdl", with its seconds. `announce` only moves a progress bar.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

logger = logging.getLogger("tdl")

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_depth: ContextVar[int] = ContextVar("depth", default=0)
_level: ContextVar[int] = ContextVar("level", default=logging.INFO)


@contextmanager
def step(name: str) -> Iterator[None]:
    """Name a part of the work. Its start and end are logged, and steps within it are indented.

    with step("choosing a bandwidth"):
        bandwidth = cross_validated(table)
    """
    announce(name)
    log(name)
    began, outcome = time.perf_counter(), "stopped after"
    token = _depth.set(_depth.get() + 1)
    try:
        yield
        outcome = "done in"
    finally:
        _depth.reset(token)
        log(f"{name}: {outcome} {time.perf_counter() - began:.2f} s")


def log(message: str) -> None:
    """Log a fact about the current step."""
    logger.log(_level.get(), "%s%s", "  " * _depth.get(), message)


@contextmanager
def minor_steps() -> Iterator[None]:
    """Log the steps of the block at the level DEBUG, for work that is repeated many times."""
    token = _level.set(logging.DEBUG)
    try:
        yield
    finally:
        _level.reset(token)


def announce(stage: str, done: float | None = None) -> None:
    """Tell the listener, if any, the current stage and the share of it that is done."""
    if listener := _listener.get():
        listener(stage, done)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the announcements made inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
