"""Settling whether a comma is a decimal mark, and whether the day or the month comes first.

Cells are read with neither known. When some are doubtful, the rows are searched for a cell that
can be read in only one way: in the same column if there is one, and otherwise in the others.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from tdl.errors import DataError
from tdl.io.batches import Convention, Doubt, Rows
from tdl.io.cells import Words
from tdl.io.date_text import day_comes_first
from tdl.io.number_text import decimal_mark

Result = TypeVar("Result")


def settling(rows: Rows, names: Sequence[str], read: Callable[[Rows], Result]) -> Result:
    """`read(rows)`, started again after each doubt is settled."""
    while True:
        try:
            return read(rows)
        except Doubt as error:
            rows = settle(rows, names, error)


def settle(rows: Rows, names: Sequence[str], error: Doubt) -> Rows:
    """The rows with the doubt's convention fixed, for its column and any other that shows it."""
    convention = error.convention
    found: dict[str, Any] = {}
    for batch in (batch for part in rows.parts for batch in part.batches(names)):
        for name, cells in batch.cells.items():
            if name not in found and isinstance(cells, Words):
                shown = _evidence(cells, convention)
                found |= {} if shown is None else {name: shown}
        if error.column in found:
            break
    else:
        if len(shown_by_others := set(found.values())) != 1:
            raise DataError(error.message, error.span, error.hint)
        found[error.column] = shown_by_others.pop()
    if convention == "decimal" and (commas := [name for name in found if found[name] == ","]):
        note = f"{rows.source}: the commas in {', '.join(map(repr, commas[:5]))} are decimal marks"
        rows = replace(rows, notes=(*rows.notes, note))
        # Beside decimal commas alone, 1.234 has a thousands mark.
        found = dict.fromkeys(names, ",") if len(commas) == len(found) else found
    return rows.amended(conventions={name: {convention: shown} for name, shown in found.items()})


def _evidence(cells: Words, convention: Convention) -> Any:
    if convention == "day_first":
        return day_comes_first(cells.words)
    # A few numbers among labels say nothing of how numbers are written.
    odd = cells.unreadable_words & ~cells.amounts.doubtful
    return None if odd.mean() > 0.5 else decimal_mark(cells.words, cells.notation.thousands)
