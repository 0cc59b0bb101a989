"""Whether an optional library is installed, found without importing it."""

from importlib.util import find_spec


def lacking(module: str, extra: str) -> str | None:
    """What to tell a user who does not have `module`, or None."""
    if find_spec(module):
        return None
    return f"{module} is not installed; pip install 'tdl-density[{extra}]' adds it"
