"""How long work says where it is, without knowing who listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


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
