"""Rows that are already in memory: pandas, polars and Arrow tables, mappings and arrays."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tdl.errors import DataError
from tdl.io.batches import PART_ROWS, Batch, Rows, batch_rows
from tdl.io.streams import Mixed, cells_of, from_objects, open_stream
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
                name: cells_of(_plain(_rows(column, start, stop)), self.notation)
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
    # The type of a column of objects is that of all its cells, and not of each batch.
    columns = [
        from_objects(c) if getattr(c, "dtype", None) == np.dtype(object) else c for c in columns
    ]
    whole = Frame(source, tuple(names), columns, notation, 0, length)
    parts = [replace(whole, start=b.start, stop=b.stop) for b in blocks(length, PART_ROWS)]
    return Rows(source, parts or [whole])


def open_lazy(frame: Any, notation: Notation) -> Rows | None:
    """A polars LazyFrame or an Arrow dataset, which is read in batches; else None."""
    polars, datasets = sys.modules.get("polars"), sys.modules.get("pyarrow.dataset")
    if polars and isinstance(frame, polars.LazyFrame):

        def collect(names: list[str]) -> Iterator[list[Any]]:
            chosen = frame.select(polars.nth([stored.index(name) for name in names]))
            for batch in chosen.collect_batches(chunk_size=batch_rows(len(names))):
                yield [column for _, column in _arrow_columns(batch)]

        if not hasattr(frame, "collect_batches"):
            hint = "upgrade polars to 1.34 or later, or collect the rows first"
            raise DataError("this polars cannot read a LazyFrame in batches", hint=hint)
        stored = frame.collect_schema().names()
        return open_stream(SOURCE, stored, collect, notation)
    if datasets and isinstance(frame, datasets.Dataset):

        def scan(names: list[str]) -> Iterator[list[Any]]:
            for batch in frame.to_batches(columns=names, batch_size=batch_rows(len(names))):
                yield batch.columns

        return open_stream(SOURCE, frame.schema.names, scan, notation)
    return None


def aligned(weights: Any, frame: Any) -> np.ndarray[Any, Any]:
    """A weight for each row. Those of a pandas Series go by its index, if the rows have one."""
    pandas = sys.modules.get("pandas")
    indexed = pandas and isinstance(frame, pandas.DataFrame | pandas.Series)
    if (
        pandas
        and indexed
        and isinstance(weights, pandas.Series)
        and not weights.index.equals(frame.index)
    ):
        if not (weights.index.is_unique and frame.index.isin(weights.index).all()):
            hint = "give them the same index, or pass weights.to_numpy() to match by position"
            raise DataError("the weights' index does not have each row's label once", hint=hint)
        weights = weights.reindex(frame.index)
    if (array := as_array(weights)).ndim != 1:
        raise DataError(f"weights must be one for each row, not shape {array.shape}")
    return array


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
    elif lazy := open_lazy(frame, Notation()):
        raise DataError(f"{lazy.source} must be in memory here", hint="collect its rows first")
    elif hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype"):
        if isinstance(frame, pa.ChunkedArray):
            return None
        pairs = _arrow_columns(frame)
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
        return _in_order(pa.chunked_array(column), getattr(column, "dtype", None))
    if hasattr(column, "categories") or hasattr(column, "__arrow_array__"):
        return pa.array(column)
    array = np.atleast_1d(as_array(column))
    if array.ndim > 1:
        raise DataError(f"column {name!r} must have one dimension, not shape {array.shape}")
    return array


def _arrow_columns(frame: Any) -> list[tuple[str, Any]]:
    table = pa.table(frame)
    types = getattr(frame, "dtypes", [None] * table.num_columns)
    return list(zip(table.column_names, map(_in_order, table.columns, types), strict=True))


def _in_order(column: pa.ChunkedArray, own_type: object) -> Any:
    """A polars `Enum` is ordered, though older releases do not tell Arrow so."""
    polars = sys.modules.get("polars")
    if not polars or not isinstance(own_type, polars.Enum):
        return column
    chunks = [
        pa.DictionaryArray.from_arrays(c.indices, c.dictionary, ordered=True) for c in column.chunks
    ]
    return pa.chunked_array(chunks) if chunks else column


def _rows(column: Any, start: int, stop: int) -> Any:
    return getattr(column, "iloc", column)[start:stop]


def _plain(column: Any) -> Any:
    """A column as a numeric NumPy array or an Arrow array."""
    if isinstance(column, pa.Array | pa.ChunkedArray | Mixed):
        return column
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.asarray(column)
    if "Sparse" in str(column.dtype):
        return _plain(np.asarray(column))
    if str(column.dtype).startswith("period"):
        return from_objects(column.dt.start_time)
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        coarse = np.datetime_data(column.dtype)[0] in ("Y", "M", "W", "h", "m")
        return from_objects(column.astype("datetime64[s]") if coarse else column)
    return from_objects(column)


def _described(frame: object, array: np.ndarray[Any, Any]) -> str:
    return f"shape {array.shape}" if array.ndim else f"a {type(frame).__name__}"
