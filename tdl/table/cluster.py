"""Running a pass on the workers of a Dask cluster."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tdl.errors import InputError, TdlError

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 60.0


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
    with client:
        yield client


def on_workers(
    client: Any, work: Callable[[int, Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`work(index, item)` for every item, in order. Dask repeats the work of a lost worker."""
    import cloudpickle  # type: ignore[import-untyped]
    from distributed import KilledWorker

    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise TdlError("the cluster has no workers", hint="start some with `dask worker`") from None

    # Dask hangs on a task that a worker cannot unpickle. So the work travels as bytes, and this
    # function by value, and a package that the worker lacks is an ordinary failure.
    def run(packed_work: bytes, index: int, packed_item: bytes) -> Any:
        return pickle.loads(packed_work)(index, pickle.loads(packed_item))

    # Sent once, and as a task: scattered data would be lost with the worker that held it.
    shared = client.submit(bytes, cloudpickle.dumps(work), pure=False)
    # Only a few results wait at a time, so that the workers' memory stays flat too.
    ahead = 4 * max(1, sum(client.nthreads().values()))
    waiting: deque[Any] = deque()
    try:
        for index, item in enumerate(items):
            waiting.append(client.submit(run, shared, index, pickle.dumps(item), pure=False))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except ImportError as error:
        hint = "install the same tdl and plugins on every worker"
        raise TdlError(f"a worker cannot run the pass: {error}", hint=hint) from None
    except KilledWorker as error:
        hint = "see the workers' logs; they may need more memory"
        raise TdlError(f"workers keep dying on one part of the table: {error}", hint=hint) from None
    finally:
        for future in waiting:
            future.release()
