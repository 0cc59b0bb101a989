"""The built-in backends."""

from tdl.api import Backend, hookimpl
from tdl_backends.native import Native


@hookimpl
def tdl_backends() -> list[type[Backend]]:
    """The classes that this package adds."""
    return [Native]
