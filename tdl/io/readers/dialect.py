"""The separator and the decimal mark of a text file, from its first lines."""

import csv
import re
from collections.abc import Sequence

from tdl.errors import DataError
from tdl.io.readers.layout import usual_width

# In order of preference, since commas also turn up inside the cells of the other kinds of file.
SEPARATORS = "\t;,|"
MOST_ROW_BYTES = 4 << 20


def records(lines: Sequence[str], separator: str, quotes: bool) -> list[tuple[list[str], int]]:
    """Each row's cells, and the number of the line on which it ends."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))
    reader = csv.reader(
        lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    )
    return [(row, reader.line_num) for row in reader]


def find_separator(lines: Sequence[str], decimal: str | None, quotes: bool, whole: bool) -> str:
    """The separator that splits the lines most regularly. They may be the `whole` file."""
    below = lines[len(lines) // 2 :]
    if decimal == "," and all(re.fullmatch(r"(NA|[-+\d.]+(,\d+)?)?\s*", x) for x in below):
        return ";"  # One column, whose commas are all decimal marks.

    quoted = quotes and any('"' in line for line in lines)

    def regularity(separator: str) -> float:
        if not any(separator in line for line in lines):
            return 0.01 if separator == "," else 0.0
        rows = [row for row, _ in records(lines, separator, quotes) if "".join(row).strip()]
        rows = rows if whole else rows[:-1] or rows
        width = usual_width(rows[len(rows) // 2 :]) if rows else 1
        if width == 1:
            return 0.01 if separator == "," else 0.0
        # Rows may be shorter than the header. The wrong separator leaves halves of quotations.
        header = next(len(row) for row in rows if len(row) >= width)
        fitting = [row for row in rows if 1 < len(row) <= header]
        broken = sum(any(cell.count('"') % 2 for cell in row) for row in fitting) if quoted else 0
        return (len(fitting) - broken / 2) / len(rows)

    return max(SEPARATORS, key=regularity)


def semicolon_decimal(source: str, head: Sequence[Sequence[str]], start: int) -> str | None:
    """A comma, if that is the only decimal mark of a semicolon file's first rows."""
    cells = [(n, x.strip()) for n, row in enumerate(head[start:], start + 1) for x in row]
    pointed = [(n, x) for n, x in cells if re.fullmatch(r"[+-]?[\d,]*\.\d+([eE].+)?", x)]
    commas = [(n, x) for n, x in cells if re.fullmatch(r"[+-]?[\d.]*,\d+([eE].+)?", x)]

    def decisive(found: list[tuple[int, str]]) -> bool:
        return not all(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell) for _, cell in found)

    if decisive(pointed) or not pointed + commas:
        return None
    if decisive(commas):
        return ","
    (row, cell), mark = (pointed + commas)[0], "." if pointed else ","
    raise DataError(
        f"{source}, row {row}: {cell!r} could have a decimal mark or a thousands mark",
        hint=f'set decimal="{mark}" or thousands="{mark}" in table(...)',
    )
