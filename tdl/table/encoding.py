"""Between a user's rows and a model's matrix, for rows that are scored or sampled."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError
from tdl.io.batches import Batch, Rows
from tdl.io.files import open_files
from tdl.io.frames import SOURCE, as_array, named_columns, open_columns
from tdl.io.table_file import TableFile
from tdl.io.writing import decode, write_csv
from tdl.schema.columns import Column
from tdl.schema.names import find_name
from tdl.schema.notation import Notation
from tdl.table.coding import code_batch, faults

__all__ = ["decode", "encode", "encode_file", "write_csv"]

Notes = tuple[str, ...]


def encode(rows: Any, columns: Sequence[Column]) -> tuple[Floats, Notes]:
    """Rows as a (rows, columns) matrix, with notes on the values that the columns cannot take.

    A table is matched by name, and an array is in the columns' order. One dimension means many
    rows if there is one column, and otherwise one row. The matrix may be the caller's own array.
    """
    if (named := named_columns(rows)) is None:
        array = _matrix(as_array(rows), columns)
        if array.dtype == np.float64 and all(column.numeric for column in columns):
            values = _snapped_matrix(array, columns)
            return values, _notes(_count_faults(values, columns))
        named = tuple(column.name for column in columns), list(array.T)
    batches = _batches(open_columns(SOURCE, *named, Notation()), columns)
    matrices = [code_batch(batch, columns) for batch in batches]
    values = np.concatenate([np.empty((0, len(columns))), *matrices])
    return values, _notes(_count_faults(values, columns))


def encode_file(
    file: str | PathLike[str] | TableFile, columns: Sequence[Column]
) -> Iterator[tuple[Floats, Notes]]:
    """A file's rows in order, in one or more batches. The last has the notes on all of them."""
    file = file if isinstance(file, TableFile) else TableFile(Path(file))
    rows = open_files(file, [column.name for column in columns])
    found: Counter[tuple[str, str]] = Counter()
    values: Floats = np.empty((0, len(columns)))
    blank = 0
    for batch in _batches(rows, columns):
        if len(values):
            yield values, ()
        values = code_batch(batch, columns)
        found += _count_faults(values, columns)
        blank += batch.blank
    yield values, (*rows.notes_after(blank), *_notes(found))


def _batches(rows: Rows, columns: Sequence[Column]) -> Iterable[Batch]:
    names = [column.name for column in columns]
    for name in names:
        find_name(name, rows.names, rows.source)
    return (batch for part in rows.parts for batch in part.batches(names))


def _matrix(array: np.ndarray[Any, Any], columns: Sequence[Column]) -> np.ndarray[Any, Any]:
    shape = array.shape
    if array.ndim < 2:
        many = len(columns) == 1 or not array.size
        array = array.reshape(-1, len(columns)) if many else array.reshape(1, -1)
    if array.ndim > 2 or array.shape[1] != len(columns):
        names = ", ".join(column.name for column in columns[:12])
        message = f"expected rows of {len(columns)} value(s) ({names}), not shape {shape}"
        raise DataError(message, hint="a table with named columns is matched by name")
    return array


def _snapped_matrix(array: Floats, columns: Sequence[Column]) -> Floats:
    values = array.copy() if any(c.step for c in columns) else np.ascontiguousarray(array)
    for position, column in enumerate(columns):
        if column.step:
            values[:, position] = column.snap(values[:, position])
    return values


def _count_faults(values: Floats, columns: Sequence[Column]) -> Counter[tuple[str, str]]:
    return Counter(
        {
            (column.name, fault): int(np.count_nonzero(rows))
            for column, cells in zip(columns, values.T, strict=True)
            for fault, rows in faults(cells, column).items()
        }
    )


def _notes(found: Counter[tuple[str, str]]) -> Notes:
    return tuple(
        f"{count:,} {'value' if count == 1 else 'values'} of {name!r} "
        f"{'is' if count == 1 else 'are'} {fault}"
        for (name, fault), count in found.items()
    )
