"""Libraries that make queries faster, and that a light install does without."""

from functools import cache
from importlib import import_module


@cache
def available(module: str) -> bool:
    """Whether the module can be imported. If it can, it now is.

    >>> available("math"), available("no_such_library")
    (True, False)
    """
    try:
        import_module(module)
    except ImportError:
        return False
    return True
