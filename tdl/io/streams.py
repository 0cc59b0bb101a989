"""Sources that hand over Arrow record batches, one after another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tdl.io.arrow import from_texts
from tdl.io.batches import Batch, Rows, batch_rows
from tdl.io.cells import Cells, read_cells
from tdl.schema.labels import spell
from tdl.schema.names import find_name, header_names
from tdl.schema.notation import Notation
from tdl.threads import blocks

# Given some columns' stored names, yields those columns of each block of rows.
Reader = Callable[[list[str]], Iterable[Sequence[Any]]]


@dataclass(frozen=True, eq=False)
class Stream:
    """A part whose `read` starts from the first row each time. A column may be a plain list."""

    source: str
    stored: tuple[str, ...]
    read: Reader
    notation: Notation
    length: int | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return header_names(self.stored)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        own, done = self.names, 0
        for columns in self.read([self.stored[find_name(n, own, self.source)] for n in names]):
            for rows in blocks(len(columns[0]), batch_rows(len(names))):
                cells = {
                    name: cells_of(column[rows], self.notation)
                    for name, column in zip(names, columns, strict=True)
                }
                yield Batch(self.source, done + 1 + np.arange(rows.start, rows.stop), cells)
            done += len(columns[0])


def open_stream(source: str, stored: Iterable[str], read: Reader, notation: Notation) -> Rows:
    return Rows(source, [Stream(source, tuple(stored), read, notation)])


@dataclass(frozen=True)
class Mixed:
    """Cells of several types, as text, which is read as a file's would be."""

    texts: pa.Array

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> "Mixed":
        return Mixed(self.texts[rows])


def from_objects(column: Any) -> "pa.Array | Mixed":
    """Python objects as an array of their one type, if they have one."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(column, from_pandas=True)
        objects = isinstance(column, list | tuple) or column.dtype == object
        # Arrow would give all dates the type and the zone of the first.
        if not (objects and pa.types.is_temporal(array.type)) or len(_kinds(column)) == 1:
            return array
    import pandas as pd

    return Mixed(from_texts("" if pd.isna(cell) is True else spell(cell) for cell in column))


def _kinds(cells: Iterable[Any]) -> set[tuple[bool, bool]]:
    present = (cell for cell in cells if cell is not None and cell == cell)
    return {(hasattr(cell, "hour"), getattr(cell, "tzinfo", None) is None) for cell in present}


def cells_of(column: Any, notation: Notation) -> Cells:
    """The cells of an Arrow array, a numeric NumPy array, `Mixed` cells or a list."""
    column = from_objects(column) if isinstance(column, list | tuple) else column
    if isinstance(column, Mixed):
        return read_cells(column.texts, notation, "text")
    return read_cells(column, notation)
