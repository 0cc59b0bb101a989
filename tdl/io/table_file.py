"""A file of rows, with the options that say how to read it."""

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from tdl.options import ColumnName, option


@dataclass(frozen=True)
class TableFile:
    """Rows from a CSV, TSV, Parquet, xlsx or npy file, or from a glob of such files."""

    name: ClassVar[str] = "table"
    path: Path = option(doc="The file, or a glob of files that have the same columns.")
    weights: ColumnName | None = option(None, doc="The column that holds each row's weight.")
    decimal: Literal[".", ","] | None = option(
        None, doc="The decimal mark. Default: a point, or a comma where a semicolon file uses it."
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

    def __post_init__(self) -> None:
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
