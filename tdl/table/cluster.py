"""Running a pass on the workers of a Dask cluster."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from tdl.errors import InputError, TdlError

Item = TypeVar("Item")
Result = TypeVar("Result")

# How long to wait for a scheduler at first, and later for its answer or for any worker.
CONNECT_SECONDS = 10.0
PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 1.0


@contextmanager
def connect(address: str, timeout: float = CONNECT_SECONDS) -> Iterator[Any]:
    """A `distributed.Client` of the scheduler at `address`, closed on leaving the block."""
    try:
        from distributed import Client
    except ImportError as error:
        hint = 'install it with: pip install "tdl-density[dask]"'
        raise TdlError(f"a cluster needs Dask ({error})", hint=hint) from None
    try:
        client = Client(address, timeout=timeout, set_as_default=False)
    except ValueError as error:
        hint = "write it as tcp://HOST:PORT"
        raise InputError(f"{address!r} is not a scheduler's address: {error}", hint=hint) from None
    except OSError:
        hint = "start one with `dask scheduler`, and use the address that it prints"
        raise TdlError(f"no Dask scheduler answers at {address}", hint=hint) from None
    try:
        yield client
    finally:
        # A scheduler that is lost cannot acknowledge the goodbye.
        with suppress(OSError):
            client.close(timeout=timeout)


def on_workers(
    client: Any, work: Callable[[int, Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`work(index, item)` for every item, in order. Dask repeats the work of a lost worker."""
    import cloudpickle  # type: ignore[import-untyped]
    from distributed import KilledWorker

    # Dask hangs on a task that a worker cannot unpickle. So the work travels as bytes, and this
    # function by value, and a package that the worker lacks is an ordinary failure.
    def run(packed_work: bytes, index: int, packed_item: bytes) -> Any:
        return pickle.loads(packed_work)(index, pickle.loads(packed_item))

    waiting: deque[Any] = deque()
    try:
        # Only a few results wait at a time, so that the workers' memory stays flat too.
        ahead = 4 * _threads(client)
        # Sent once, and as a task: scattered data would be lost with the worker that held it.
        with _scheduler(client):
            shared = client.submit(bytes, cloudpickle.dumps(work), pure=False)
        for index, item in enumerate(items):
            with _scheduler(client):
                waiting.append(client.submit(run, shared, index, pickle.dumps(item), pure=False))
            if len(waiting) >= ahead:
                yield _result(client, waiting.popleft())
        while waiting:
            yield _result(client, waiting.popleft())
    except ImportError as error:
        hint = "install the same tdl and plugins on every worker"
        raise TdlError(f"a worker cannot run the pass: {error}", hint=hint) from None
    except KilledWorker as error:
        hint = "see the workers' logs; they may need more memory"
        raise TdlError(f"workers keep dying on one part of the table: {error}", hint=hint) from None
    finally:
        for future in waiting:
            future.release()


def _result(client: Any, future: Any) -> Any:
    """A task's result, however long it takes, for as long as the cluster is there to work on it."""
    while True:
        with _scheduler(client), suppress(TimeoutError):
            future.exception(timeout=_POLL_SECONDS)
        if future.status == "error":
            return future.result()
        if future.done():
            # Fetching waits too, if the worker that holds the result is lost.
            with _scheduler(client), suppress(TimeoutError):
                return future.result(timeout=PATIENCE_SECONDS)
        _threads(client)


def _threads(client: Any) -> int:
    """How many threads the workers have, once there is a worker."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with _scheduler(client):
            threads: int = sum(client.nthreads(callback_timeout=PATIENCE_SECONDS).values())
        if threads:
            return threads
        if time.monotonic() > deadline:
            message = f"the cluster has had no workers for {PATIENCE_SECONDS:g} seconds"
            raise TdlError(message, hint="start some with `dask worker`")
        time.sleep(_POLL_SECONDS / 4)


@contextmanager
def _scheduler(client: Any) -> Iterator[None]:
    """Turn the many ways in which Dask meets a lost scheduler into one error."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        silent = isinstance(error, TimeoutError)
        cause = f"it gave no answer in {PATIENCE_SECONDS:g} seconds" if silent else "it went away"
        hint = "restart it and solve again, or solve without a scheduler"
        raise TdlError(f"the Dask scheduler was lost: {cause}", hint=hint) from error
