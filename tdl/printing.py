"""Text and JSON that are safe to print, whatever a user's table or spec held."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

# Control characters, line separators, the marks that reverse text, and halves of a surrogate pair.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """One line, with the characters that would steer a terminal written as escapes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def printable_lines(text: str) -> str:
    """`printable`, but keeping the line ends."""
    return "\n".join(map(printable, text.split("\n")))


def shortened(text: str, width: int) -> str:
    """`printable`, in at most `width` characters."""
    text = printable(text)
    return text if len(text) <= width else text[: width - 3] + "..."


def plain(value: Any) -> Any:
    """Nested data as strict JSON can hold it: NaN and infinity become None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def number(value: float | None, digits: int = 3) -> str:
    """A figure for people to read; a dash where there is none."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned(rows: Sequence[Sequence[str]], numbers: bool = False, width: int = 48) -> list[str]:
    """Rows as lines in columns. With `numbers`, all but the first are set to the right."""
    cells = [[shortened(cell, width) for cell in row[:-1]] + [printable(row[-1])] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(size) if numbers and place else cell.ljust(size)
            for place, (cell, size) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]
