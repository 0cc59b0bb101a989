"""One pool of threads for work that releases the interpreter lock, and a limit on BLAS's own."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from tdl.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_PREFIX = "tdl-worker"
_COUNT = re.compile(r"[1-9][0-9]{0,3}")


def cores() -> int:
    """How many threads to use: TDL_THREADS, or else OMP_NUM_THREADS, or else every processor."""
    if own := os.environ.get("TDL_THREADS", "").strip():
        if not _COUNT.fullmatch(own):
            raise InputError(f"TDL_THREADS must be a whole number from 1 to 9999, not {own!r}")
        return int(own)
    # OpenMP allows a list, with a number for each level of nesting.
    if _COUNT.fullmatch(outer := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()):
        return int(outer)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(threads, _PREFIX)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on every item, with results in order. Nested calls run in their caller's thread."""
    items = list(items)
    if len(items) < 2 or threading.current_thread().name.startswith(_PREFIX):
        return [work(item) for item in items]
    return list(_pool(os.getpid(), cores()).map(work, items))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: NumPy's and SciPy's pools spin against each other otherwise."""
    shared, per_thread = _blas_libraries()
    with _SHARED_LIMIT.held(shared):
        own = per_thread.limit(limits=1)
        try:
            yield
        finally:
            own.restore_original_limits()


class _SharedLimit:
    """A limit on the whole process. Its first holder sets it, and its last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    @contextmanager
    def held(self, libraries: Any) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit = libraries.limit(limits=1)
                _disown(libraries)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()
                    _disown(libraries)


_SHARED_LIMIT = _SharedLimit()


def _disown(libraries: Any) -> None:
    """threadpoolctl ignores other threads until the one that set a limit has left a `with`."""
    with libraries.limit():
        pass


@cache
def _blas_libraries() -> tuple[Any, Any]:
    """The libraries with one pool for the process, and of those with one a thread."""
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries already loaded)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    shared, per_thread = [], []
    for library in blas.info():
        if library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp":
            per_thread.append(library["filepath"])
        else:
            shared.append(library["filepath"])
    return blas.select(filepath=shared), blas.select(filepath=per_thread)


def blocks(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(length)`."""
    size = max(1, size)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
