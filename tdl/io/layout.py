"""Finding the table in a sheet or a text file, from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdl.errors import DataError
from tdl.schema.names import header_names, numbered_names
from tdl.schema.notation import NUMBER, USUAL_GAPS, Notation

HEAD_ROWS = 200
MOST_TITLE_ROWS = 50

_NUMBER = re.compile(NUMBER, re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """The columns' names, and the index of the first row below the header."""

    names: tuple[str, ...]
    start: int
    notes: tuple[str, ...]


def find_layout(
    source: str, head: Sequence[Sequence[str]], skip: int | None, wanted: Sequence[str] = ()
) -> Layout:
    """Pass over any title, and read the header. With `skip`, the header is where that says."""
    rows = {
        index: [cell.strip() for cell in row]
        for index, row in enumerate(head)
        if index >= (skip or 0) and any(cell.strip() for cell in row)
    }
    if not rows:
        raise DataError(f"{source} is empty" + (f" below row {skip}" if skip else ""))
    order, cells = list(rows), list(rows.values())
    numeric = _numeric_columns(cells)
    first = 0 if skip is not None else _title_length(cells, numeric)
    header, notes = cells[first], []
    if first:
        title = " ".join(cell for cell in cells[0] if cell)[:40]
        notes.append(f"{source}: the header is row {order[first] + 1}, below the title {title!r}")
    if skip is None and _is_data(header, numeric):
        if first:
            raise DataError(
                f"{source}: row {order[first] + 1} holds data, but the row above it does not name "
                f"its {len(header)} columns",
                hint='set skip= to the number of rows above the header, or decimal="," if '
                "numbers have decimal commas",
            )
        names = numbered_names(len(header), wanted)
        note = (
            f"{source} starts with numbers, so it is read without a header, as columns "
            f"{', '.join(names[:3])}{', ...' * (len(names) > 3)}; set skip=0 if it has one"
        )
        return Layout(names, order[first], (note,))
    # A separator may end every row but the header, or the header alone.
    body = cells[first + 1 :]
    width = usual_width(body) if body else len(header)
    if not any(any(row[min(width, len(header)) :]) for row in [header, *body]):
        header = [*header, *[""] * width][:width]
    names = header_names([Notation(typed=False).label(cell) for cell in header])
    return Layout(names, order[first] + 1, tuple(notes))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace(",", ".")))


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """The columns that mostly hold numbers, judged from the rows least likely to be a title."""
    last = rows[len(rows) // 2 :][-20:]
    columns = []
    for column in range(usual_width(last)):
        present = [x for row in last for x in row[column : column + 1] if x and x not in USUAL_GAPS]
        if 2 * sum(map(_is_number, present)) > len(present):
            columns.append(column)
    return columns


def _is_data(row: list[str], numeric: list[int]) -> bool:
    """Whether a row has numbers wherever the rows below do, and they are not 0, 1, 2 or years."""
    cells = [x for c in numeric for x in row[c : c + 1] if x and x not in USUAL_GAPS]
    if not cells or not all(map(_is_number, cells)):
        return False
    if len(cells) < 2 or not all(re.fullmatch(r"[0-9]{1,4}", cell) for cell in cells):
        return True
    numbers = np.array(cells, dtype=int)
    years = 1800 <= numbers[0] < numbers[-1] <= 2200 and (np.diff(numbers) > 0).all()
    return not years and not np.array_equal(numbers, np.arange(len(numbers)))


def _title_length(rows: list[list[str]], numeric: list[int]) -> int:
    """How many of the first rows are too sparse to be the header."""
    filled = [sum(map(bool, row)) for row in rows]
    width = usual_width(rows[len(rows) // 2 :])
    used = max((n for n, row in zip(filled, rows, strict=True) if len(row) == width), default=0)
    for index, row in enumerate(rows[: min(MOST_TITLE_ROWS, len(rows) - 1)]):
        sparse = filled[index] < used and filled[index] <= max(2, used // 2)
        # A header may leave the column of row names unnamed.
        above_data = len(row) == width and (_is_data(rows[index + 1], numeric) or not row[0])
        if not sparse or (above_data and filled[index] == used - 1) or _is_data(row, numeric):
            return index
    return min(MOST_TITLE_ROWS, len(rows) - 1) if numeric and len(rows) > 2 else 0
