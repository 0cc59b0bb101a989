"""Finding the table in a sheet or a text file, from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, zip_longest

import numpy as np

from tdl.errors import DataError
from tdl.io.table_file import TableFile
from tdl.schema.names import header_names, numbered_names
from tdl.schema.notation import GAP_MARKS, NUMBER, NUMBER_GAPS, Notation

HEAD_ROWS = 200
MOST_TITLE_ROWS = 50
# A cell of a row that is only there to separate others.
RULE = r"\s*(?:[-=_`" + "\N{EN DASH}\N{EM DASH}" + r"]+\s*)?"

_NUMBER = re.compile(rf"{NUMBER}|[-+(]?[$€£¥]? ?\d[\d.' ]*(?: ?[%€])?\)?", re.IGNORECASE)
_GAP = re.compile(f"{NUMBER_GAPS}|{GAP_MARKS}", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[T ]\d.*)?")


@dataclass(frozen=True)
class Layout:
    """The columns' names, and the index of the first row below the header."""

    names: tuple[str, ...]
    start: int
    notes: tuple[str, ...]


def find_layout(
    source: str, head: Sequence[Sequence[str]], file: TableFile, wanted: Sequence[str] = ()
) -> Layout:
    """Pass over any title, and read the header. With `skip`, the header is where that says."""
    skip = file.skip
    rows = {
        index: [cell.strip() for cell in row]
        for index, row in enumerate(head)
        if index >= (skip or 0) and not is_blank(row)
    }
    if not rows:
        raise DataError(f"{source} is empty" + (f" below row {skip}" if skip else ""))
    order, cells = list(rows), list(rows.values())
    numeric = _numeric_columns(cells)
    first = 0 if skip is not None else _title_length(cells, numeric)
    if skip is None and (file.header or 0) > 1:
        # The upper rows of a header are often sparse enough to have passed for a title.
        for _ in range((file.header or 0) - 1 - _is_subheader(cells[first:], numeric)):
            first -= first > 0 and sum(map(bool, cells[first - 1])) > 1
    header, notes = cells[first], []
    if first:
        title = " ".join(cell for cell in cells[0] if cell)[:40]
        notes.append(f"{source}: the header is row {order[first] + 1}, below the title {title!r}")
    if file.header == 0:
        names = numbered_names(max(len(header), usual_width(cells[first:])), wanted)
        return Layout(names, order[first], ())
    if skip is None and file.header is None and _is_data(header, numeric):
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
            f"{', '.join(names[:3])}{', ...' * (len(names) > 3)}; set header=1 if it has one"
        )
        return Layout(names, order[first], (note,))
    if file.header is None:
        _check_one_row(source, cells, order, first, numeric)
    last = min(first + (file.header or 1), len(cells)) - 1
    header, body = _joined(cells[first : last + 1]), cells[last + 1 :]
    # A separator may end every row but the header, or the header alone.
    width = usual_width(body) if body else len(header)
    if not any(any(row[min(width, len(header)) :]) for row in [header, *body]):
        header = [*header, *[""] * width][:width]
    names = header_names([Notation(typed=False).label(cell) for cell in header])
    return Layout(names, order[last] + 1, tuple(notes))


def _check_one_row(
    source: str, cells: list[list[str]], order: list[int], first: int, numeric: dict[int, str]
) -> None:
    """Refuse to guess if the header may include the row below `first`, or the row above."""
    if _is_subheader(cells[first:], numeric):
        raise DataError(
            f"{source}: row {order[first + 1] + 1} looks like a second row of the header",
            hint="set header=2 in table(...) to join the two, or header=1 if it is data",
        )
    named = list(filter(None, cells[first]))
    if first and sum(map(bool, cells[first - 1])) > 1 and len(set(named)) < len(named):
        raise DataError(
            f"{source}: row {order[first] + 1} repeats names, as if the row above it grouped them",
            hint="set header=2 in table(...) to join the two rows",
        )


def is_blank(row: Sequence[str]) -> bool:
    """Whether a row is empty, or is a rule such as -,-,-. A lone dash is a gap."""
    rule = all(re.fullmatch(RULE, cell) for cell in row)
    return rule and (sum(bool(cell.strip()) for cell in row) != 1 or len("".join(row)) > 2)


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str | None:
    if _DATE.fullmatch(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell.replace(",", ".")) else None


def _joined(rows: list[list[str]]) -> list[str]:
    """One name for each column. An upper cell also stands over the empty ones on its right."""
    columns = [list(own) for own in zip_longest(*rows, fillvalue="")]
    for before, own in pairwise(columns):
        for level in range(len(rows) - 1):
            if own[level] or not any(own[level + 1 :]):
                break
            own[level] = before[level]
    return [" ".join(dict.fromkeys(filter(None, own))) for own in columns]


def _is_subheader(rows: list[list[str]], numeric: dict[int, str]) -> bool:
    """Whether the second row has words where the others have numbers, or never has their labels."""
    if len(rows) < 4:
        return False
    over_numbers = over_labels = 0
    for column, cell in enumerate(rows[1]):
        below = Counter(x for row in rows[2:] for x in row[column : column + 1] if x)
        # Under a question's option, a survey repeats that option or leaves the cell empty.
        if _is_gap(cell) or (list(below) == [cell] and below[cell] < len(rows) - 2):
            continue
        if cell in below or (column in numeric and re.match(r"\W*\d", cell)):
            return False
        over_numbers += column in numeric
        over_labels += column not in numeric and min(below.values(), default=0) >= 3
    # Under an empty cell of the header, or repeated along the row, a word is hardly an answer.
    filled = list(filter(None, rows[1]))
    telling = not all(rows[0][1:]) or len(set(filled)) < len(filled)
    sparse = over_numbers > 0 and 2 * len(filled) <= len(rows[0])
    return 2 * over_numbers + over_labels + 2 * ((telling and over_labels > 0) or sparse) >= 4


def _numeric_columns(rows: list[list[str]]) -> dict[int, str]:
    """The columns that mostly hold numbers or dates, judged from rows that are hardly a title."""
    last = rows[len(rows) // 2 :][-20:]
    columns = {}
    for column in range(usual_width(last)):
        kinds = Counter(
            _kind(x) for row in last for x in row[column : column + 1] if not _is_gap(x)
        )
        for kind, count in kinds.items():
            if kind and 2 * count > kinds.total():
                columns[column] = kind
    return columns


def _is_gap(cell: str) -> bool:
    return bool(_GAP.fullmatch(cell))


def _is_data(row: list[str], numeric: dict[int, str]) -> bool:
    """Whether a row has numbers wherever the rows below do, and they are not 0, 1, 2 or years."""
    present = {c: x for c in numeric for x in row[c : c + 1] if not _is_gap(x)}
    if not present or any(_kind(cell) != numeric[c] for c, cell in present.items()):
        return False
    cells = list(present.values())
    if len(cells) < 2 or not all(re.fullmatch(r"[0-9]{1,4}", cell) for cell in cells):
        return True
    numbers = np.array(cells, dtype=int)
    years = 1800 <= numbers[0] < numbers[-1] <= 2200 and (np.diff(numbers) > 0).all()
    return not years and not np.array_equal(numbers, np.arange(len(numbers)))


def _title_length(rows: list[list[str]], numeric: dict[int, str]) -> int:
    """How many of the first rows are too sparse to be the header."""
    filled = [sum(map(bool, row)) for row in rows]
    width = usual_width(rows[len(rows) // 2 :])
    used = max((n for n, row in zip(filled, rows, strict=True) if len(row) == width), default=0)
    for index, row in enumerate(rows[: min(MOST_TITLE_ROWS, len(rows) - 1)]):
        sparse = filled[index] < used and filled[index] <= max(2, used // 2)
        if row[0].startswith("#") and numeric and not _is_data(rows[index + 1], numeric):
            continue
        # A header may leave the column of row names unnamed.
        above_data = len(row) == width and (_is_data(rows[index + 1], numeric) or not row[0])
        if not sparse or (above_data and filled[index] == used - 1) or _is_data(row, numeric):
            return index
    return min(MOST_TITLE_ROWS, len(rows) - 1) if numeric and len(rows) > 2 else 0
