"""Finding a stray quotation mark, which takes the rows below it into one cell."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdl.arrays import Ints
from tdl.io.arrow import to_mask
from tdl.io.readers.dialect import MOST_ROW_BYTES
from tdl.io.readers.text import open_bytes

_LINE_END = re.compile(r"\r\n?|\n")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")


def rows_of_several_lines(columns: Sequence[pa.Array]) -> Ints:
    """The rows in which some cell holds a line end."""
    found = np.zeros(len(columns[0]), bool)
    for column in columns:
        text = np.frombuffer(column.buffers()[2] or b"", np.uint8)
        if len(text) and text.min() <= ord("\r"):
            found |= to_mask(pc.match_substring_regex(column, r"[\r\n]"))
    return np.flatnonzero(found)


def swallows_rows(cells: Sequence[str], separator: str) -> bool | None:
    """Whether the lines of one row are rows themselves. None means that the cells cannot tell.

    They are if they have as many cells as the row, with numbers where it has them. If it has none,
    they must be many, or the quotation mark must have stood alone, as a ditto mark does.
    """
    masked = [x if _LINE_END.search(x) else x.replace(separator, "") for x in cells]
    lines = [line.split(separator) for line in _LINE_END.split(separator.join(masked))]
    numeric = [position for position, cell in enumerate(masked) if _NUMBER.fullmatch(cell)]
    fitting = sum(
        len(line) == len(cells) and all(not line[n] or _NUMBER.fullmatch(line[n]) for n in numeric)
        for line in lines
    )
    several = [cell for cell in cells if _LINE_END.search(cell)]
    if 3 * fitting <= 2 * len(lines):
        return None if any(cell.count('"') % 2 for cell in several) else False
    ditto = any(cell[0] in separator + "\r\n" for cell in several)
    return True if numeric or ditto or (len(lines) > 3 and len(cells) > 1) else None


def malformed_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, int]]:
    """The first and last line of each row in which a quotation ends in the middle of a cell."""
    reader = csv.reader(lines, delimiter=separator, strict=True)
    while True:
        first = reader.line_num + 1
        try:
            if next(reader, None) is None:
                return
        except csv.Error:
            yield first, reader.line_num


@lru_cache(maxsize=256)
def malformed_quotation(
    path: Path, stamp: tuple[int, int], encoding: str, separator: str, skip: int
) -> tuple[int, int] | None:
    """The first of those that spans several lines, below `skip` lines of a file with this stamp."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_BYTES))
    with open_bytes(path) as stream:
        lines = islice(io.TextIOWrapper(stream, encoding, newline=""), skip, None)
        spans = ((skip + first, skip + last) for first, last in malformed_rows(lines, separator))
        return next((span for span in spans if span[0] < span[1]), None)
