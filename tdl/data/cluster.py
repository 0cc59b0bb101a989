"""Running a pass on the workers of a Dask cluster."""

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
    from dask.delayed import delayed
    from distributed import KilledWorker

    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise TdlError("the cluster has no workers", hint="start some with `dask worker`") from None
    # Sent once, and as a task: scattered data would be lost with the worker that held it.
    shared = client.compute(delayed(work, traverse=False, pure=False))
    # Only a few results wait at a time, so that the workers' memory stays flat too.
    ahead = 4 * max(1, sum(client.nthreads().values()))
    waiting: deque[Any] = deque()
    try:
        for index, item in enumerate(items):
            waiting.append(client.submit(_call, shared, index, _Opaque(item), pure=False))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except KilledWorker as error:
        hint = "see the workers' logs; they may need more memory"
        raise TdlError(f"workers keep dying on one part of the table: {error}", hint=hint) from None
    finally:
        for future in waiting:
            future.release()


class _Opaque:
    """Keeps Dask from taking a dataclass apart in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _call(work: Callable[[int, Any], Result], index: int, item: _Opaque) -> Result:
    return work(index, item.content)
