"""Keeping Ctrl-C with Python while a solver that takes it for itself is running."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

_POLL_SECONDS = 0.002


def interruptibly(work: Callable[[], Result]) -> Result:
    """The result of `work`, which is abandoned at Ctrl-C.

    SCS installs a signal handler of its own, and forgets a Ctrl-C that comes while it factorises.
    Only the main thread can take the handler back, so the work runs on another.
    """
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        return work()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while not outcome.done():
        signal.signal(signal.SIGINT, handler)
        thread.join(_POLL_SECONDS)
    return outcome.result()
