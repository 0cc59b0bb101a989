"""Finding a stray quotation mark, which takes the rows below it into one cell."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdl.arrays import Ints
from tdl.io.arrow import to_mask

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


def swallows_rows(cells: Sequence[str], separator: str) -> bool:
    """Whether the lines of one row look like rows themselves, and not like a text of several lines.

    They must have as many cells as the row, with numbers where it has them. If it has none, they
    must be many, or the quotation mark must have stood alone, as a ditto mark does.
    """
    masked = [x if _LINE_END.search(x) else x.replace(separator, "") for x in cells]
    lines = [line.split(separator) for line in _LINE_END.split(separator.join(masked))]
    numeric = [position for position, cell in enumerate(masked) if _NUMBER.fullmatch(cell)]
    fitting = sum(
        len(line) == len(cells) and all(not line[n] or _NUMBER.fullmatch(line[n]) for n in numeric)
        for line in lines
    )
    ditto = any(x[0] in separator + "\r\n" for x in cells if _LINE_END.search(x))
    telling = bool(numeric) or ditto or (len(lines) > 3 and len(cells) > 1)
    return telling and 3 * fitting > 2 * len(lines)
