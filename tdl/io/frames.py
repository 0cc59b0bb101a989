"""Rows that are already in memory: pandas, polars and Arrow tables, mappings and arrays."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tdl.errors import DataError
from tdl.io.batches import PART_ROWS, Batch, Rows, batch_rows
from tdl.io.cells import read_cells
from tdl.schema.columns import spell
from tdl.schema.names import find_name, header_names, numbered_names
from tdl.schema.notation import Notation
from tdl.threads import blocks

SOURCE = "the data"


@dataclass(frozen=True, eq=False)
class Frame:
    """Rows `start` to `stop` of columns that can each be sliced."""

    source: str
    names: tuple[str, ...]
    columns: Sequence[Any]
    notation: Notation
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        chosen = {name: self.columns[find_name(name, self.names, self.source)] for name in names}
        for block in blocks(self.length, batch_rows(len(names))):
            start, stop = self.start + block.start, self.start + block.stop
            cells = {
                name: read_cells(_plain(_rows(column, start, stop)), self.notation, "category")
                for name, column in chosen.items()
            }
            yield Batch(self.source, np.arange(start + 1, stop + 1), cells)


def open_columns(
    source: str, names: Sequence[str], columns: Sequence[Any], notation: Notation
) -> Rows:
    """Columns of equal length, in parts that threads can share out."""
    length = len(columns[0]) if len(columns) else 0
    for name, column in zip(names, columns, strict=True):
        if len(column) != length:
            raise DataError(f"{name!r} has {len(column):,} rows, but {names[0]!r} has {length:,}")
    whole = Frame(source, tuple(names), columns, notation, 0, length)
    parts = [replace(whole, start=b.start, stop=b.stop) for b in blocks(length, PART_ROWS)]
    return Rows(source, parts or [whole])


def split_frame(frame: Any, wanted: Sequence[str] = ()) -> tuple[tuple[str, ...], list[Any]]:
    """The names and columns of a table in memory. An array takes the `wanted` names if it can."""
    if named := named_columns(frame):
        return named
    array = as_array(frame)
    if array.ndim not in (1, 2):
        raise DataError(f"expected a table or an array of rows, not {_described(frame, array)}")
    columns = [array] if array.ndim == 1 else list(array.T)
    return numbered_names(len(columns), wanted), columns


def named_columns(frame: Any) -> tuple[tuple[str, ...], list[Any]] | None:
    """The names and columns of a table that has names, or else None."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        if isinstance(frame.columns, pandas.RangeIndex):
            return None
        pairs = list(frame.items())
    elif isinstance(frame, Mapping):
        pairs = [(name, _as_column(name, column)) for name, column in frame.items()]
    elif isinstance(frame, np.ndarray) and frame.dtype.names:
        pairs = [(name, frame[name]) for name in frame.dtype.names]
    elif isinstance(frame, list) and frame and all(isinstance(row, Mapping) for row in frame):
        keys = dict.fromkeys(key for row in frame for key in row)
        return named_columns({key: [row.get(key) for row in frame] for key in keys})
    elif hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        if isinstance(frame, pa.ChunkedArray):
            return None
        table = pa.table(frame)
        pairs = list(zip(table.column_names, table.columns, strict=True))
    else:
        return None
    return header_names([str(name) for name, _ in pairs]), [column for _, column in pairs]


def as_array(rows: Any) -> np.ndarray[Any, Any]:
    """An array of numbers if every cell is one, and otherwise of the cells as they are."""
    if isinstance(rows, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(rows), np.nan, rows.data)
    try:
        array = np.asarray(rows)
    except ValueError:
        raise DataError("the rows do not all have the same number of cells") from None
    # NumPy turns the numbers of a mixed list into text.
    mixed = array.dtype.kind in "US" and not isinstance(rows, np.ndarray)
    return np.asarray(rows, dtype=object) if mixed else array


def _as_column(name: object, column: Any) -> Any:
    if hasattr(column, "iloc") or isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if hasattr(column, "__arrow_c_stream__"):
        return pa.chunked_array(column)
    if hasattr(column, "categories"):
        return pa.array(column)
    array = np.atleast_1d(as_array(column))
    if array.ndim > 1:
        raise DataError(f"column {name!r} must have one dimension, not shape {array.shape}")
    return array


def _rows(column: Any, start: int, stop: int) -> Any:
    return getattr(column, "iloc", column)[start:stop]


def _plain(column: Any) -> Any:
    """A column as a numeric NumPy array or an Arrow array."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.asarray(column)
    if "Sparse" in str(column.dtype):
        return _plain(np.asarray(column))
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        # Mixed cells are read as a file's would be, so a stray word among numbers is named.
        import pandas as pd

        texts = [None if pd.isna(cell) is True else spell(cell) for cell in column.tolist()]
        return pa.array(texts, pa.string())
    return array


def _described(frame: object, array: np.ndarray[Any, Any]) -> str:
    return f"shape {array.shape}" if array.ndim else f"a {type(frame).__name__}"
