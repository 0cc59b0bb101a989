"""Matching the column names that a user writes to those that a table has."""

from collections.abc import Sequence

from tdl.errors import DataError, InputError, Span, suggest
from tdl.schema.labels import tidy


def find_name(
    name: str,
    names: Sequence[str],
    source: str = "the table",
    span: Span | None = None,
    error: type[InputError] = DataError,
) -> int:
    """The position of a name, up to letter case and surrounding spaces if that is unambiguous."""
    found = matching_names(name, names)
    if not found:
        raise error(f"{source} has no column {name!r}", span, suggest(name, names))
    if len(found) > 1:
        positions = " and ".join(str(position + 1) for position in found[:2])
        first, second = (names[position] for position in found[:2])
        hint = "give them different names" if first == second else f"write {first!r} or {second!r}"
        message = f"{source} has more than one column named {name!r}: columns {positions}"
        raise error(message, span, hint)
    return found[0]


def matching_names(name: str, names: Sequence[str]) -> list[int]:
    """The positions of the exact name or, if there are none, of its other spellings."""
    if exact := [position for position, other in enumerate(names) if other == name]:
        return exact
    folded = tidy(name).casefold()
    return [position for position, other in enumerate(names) if tidy(other).casefold() == folded]


def numbered_names(count: int, wanted: Sequence[str] = ()) -> tuple[str, ...]:
    """Names for columns that have none: those `wanted` if there are as many, else x1, x2, ..."""
    names = ("x",) if count == 1 else tuple(f"x{number + 1}" for number in range(count))
    return tuple(wanted) if len(wanted) == count and set(wanted) != set(names) else names


def header_names(header: Sequence[str]) -> tuple[str, ...]:
    """A header's cells as names, with a name made up for each empty one."""
    return tuple(tidy(name) or f"unnamed_{number}" for number, name in enumerate(header, start=1))
