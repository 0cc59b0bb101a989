"""A file of rows, with the options that say how to read it."""

import codecs
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from tdl.options import ColumnName, option


@dataclass(frozen=True)
class TableFile:
    """Rows from a text, Parquet, Arrow, workbook, database or npy file, or from several."""

    path: Path = option(doc="A file, a glob, a folder of partitions, or - for standard input.")
    weights: ColumnName | None = option(None, doc="The column that holds each row's weight.")
    decimal: Literal[".", ","] | None = option(
        None, doc="The decimal mark. Default: the one that the cells show."
    )
    thousands: str | None = option(None, doc="The mark between groups of three digits.")
    encoding: str = option("utf-8", doc="The encoding of a text file, such as cp1252 or utf-16.")
    skip: int | None = option(
        None, doc="The number of lines above the header. Default: any title lines.", least=0
    )
    sheet: int | str | None = option(None, doc="A workbook's sheet, by name or number from 1.")
    missing: tuple[float | str, ...] | float | str | None = option(
        None, doc="More marks of a missing cell, such as -999. With [], NA is a category."
    )
    separator: str | None = option(
        None, doc="The mark between cells, or `tab`. Default: a tab, semicolon, comma or bar."
    )
    header: int | None = option(
        None, doc="The number of header rows, which are joined. Default: 1.", least=0, most=10
    )
    dates: str | None = option(
        None, doc="The format of dates, such as %d/%m/%Y, or `excel`. Default: any usual one."
    )
    name: str | None = option(None, doc="A database's table or view, if it has several.")
    quotes: bool = option(True, doc="Whether quotation marks enclose cells, or are plain text.")
    keep_totals: bool = option(False, doc="Whether to keep rows that add up other rows.")

    @property
    def delimiter(self) -> str | None:
        """The separator as one character."""
        return "\t" if self.separator in ("tab", "\\t") else self.separator

    @property
    def day_first(self) -> bool | None:
        """Whether the format of dates puts the day before the month, if it has both."""
        day, month = (self.dates or "").find("%d"), (self.dates or "").find("%m")
        return (
            day < month
            if min(day, month) >= 0 and not (self.dates or "").startswith("%Y")
            else None
        )

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(
            r"[^\w\"\r\n\x80-\U0010ffff]", self.delimiter
        ):
            raise ValueError('separator must be one mark, such as ";", or "tab"')
        if self.dates not in (None, "excel"):
            _check_format(str(self.dates))
        if self.thousands is not None:
            if len(self.thousands) != 1 or self.thousands.isalnum() or self.thousands in "+-":
                raise ValueError('thousands must be one mark, such as "," or "." or " "')
            if self.thousands == self.decimal:
                raise ValueError("decimal and thousands must differ")
        try:
            codecs.lookup(self.encoding)
            b"\0\0\0\0".decode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(f"{self.encoding!r} is not a text encoding") from None


# What a spec calls this source. Each instance has its own `name`, which is the option.
TableFile.name = "table"


def _check_format(form: str) -> None:
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(form), form)
    except (ValueError, re.error):
        form = ""
    if "%y" not in form.lower():
        raise ValueError('dates must be a strptime format with a year, such as "%d/%m/%Y"')
