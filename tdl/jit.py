"""Decorators that compile loops with numba, which is loaded only when one of them is applied."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])

_REORDERED = {"contract", "reassoc", "nsz", "arcp"}


def compiled(function: Loop) -> Loop:
    """Compile on first use, cache on disk, and run without the interpreter lock.

    Sums may be reordered so that they vectorise, and division by zero gives infinity.
    """
    return _cached(function, fastmath=_REORDERED)


def compiled_in_place(function: Loop) -> Loop:
    """As `compiled`, for a loop that makes no array and so need count no references.

    Counting them for every slice of an array that threads share can cost more than the work.
    """
    return _cached(function, fastmath=_REORDERED, _nrt=False)


def compiled_exactly(function: Loop) -> Loop:
    """As `compiled`, but with the arithmetic as written, so that NumPy gives the same bits."""
    return _cached(function)


def inlined(function: Loop) -> Loop:
    """Compile into each caller, so that the caller's loop can be vectorised."""
    import numba

    return cast(Loop, numba.njit(inline="always")(function))


def loaded() -> bool:
    """Whether any loop has been decorated, so that more cost next to nothing to load."""
    return bool(_cache_class.cache_info().currsize)


def _cached(function: Loop, **options: Any) -> Loop:
    import numba

    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # numba refuses when no folder is writable. Each process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _cache_class()(function)
    return cast(Loop, dispatcher)


@cache
def _cache_class() -> Any:
    from numba.core.caching import FunctionCache

    class Cache(FunctionCache):  # type: ignore[misc]
        """numba's own key covers the function's file, but not what it takes from other files."""

        def _index_key(self, signature: Any, codegen: Any) -> Any:
            digest = hashlib.sha256(b"\0".join(_ingredients(self._py_func, set()))).hexdigest()
            return super()._index_key(signature, codegen), digest

        def load_overload(self, signature: Any, context: Any) -> Any:
            # numba would first load its whole compiler, but cached code needs only these two.
            import numba.cpython.hashing  # noqa: F401
            from numba.core.runtime import rtsys

            rtsys.initialize(context)
            try:
                return self._load_overload(signature, context)
            except (ImportError, AttributeError, OSError):
                # An index that an earlier release left may name a class that has since moved.
                with suppress(OSError):
                    self.flush()
                return None

        def save_overload(self, signature: Any, result: Any) -> None:
            # A full disk costs only the next process's time.
            with suppress(OSError):
                super().save_overload(signature, result)

    return Cache


def _ingredients(function: Any, seen: set[Any]) -> Iterator[bytes]:
    """The source files and the constants that are compiled into `function`."""
    seen.add(function)
    with suppress(OSError):
        yield Path(function.__code__.co_filename).read_bytes()
    names = sorted(set(_names(function.__code__)))
    values = [function.__globals__.get(name) for name in names]
    modules = [vars(value) for value in values if isinstance(value, ModuleType)]
    for value in [*values, *(module.get(name) for module in modules for name in names)]:
        if isinstance(value, int | float | str):
            yield repr(value).encode()
        elif type(value).__module__.startswith("numba."):
            inner = getattr(value, "__wrapped__", None)
            if hasattr(inner, "__code__") and inner not in seen:
                yield from _ingredients(inner, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
