"""From a user's rows to a model's matrix, for rows that are scored or filled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError
from tdl.io.batches import Batch, Doubt, Rows
from tdl.io.conventions import settle
from tdl.io.files import open_files
from tdl.io.frames import SOURCE, as_array, named_columns, open_columns, open_lazy
from tdl.io.table_file import TableFile
from tdl.schema.columns import Column
from tdl.schema.names import find_name
from tdl.schema.notation import Notation
from tdl.table.coding import code_batch, faults

Notes = tuple[str, ...]


def encode(rows: Any, columns: Sequence[Column]) -> tuple[Floats, Notes]:
    """Rows as a (rows, columns) matrix, with notes on the values that the columns cannot take.

    A table is matched by name, and an array is in the columns' order. One dimension means many
    rows if there is one column, and otherwise one row. The matrix may be the caller's own array.
    """
    opened = open_lazy(rows, Notation())
    if opened is None and (named := named_columns(rows)) is not None:
        opened = open_columns(SOURCE, *named, Notation())
    if opened is None:
        array = _matrix(as_array(rows), columns)
        if array.dtype == np.float64 and all(map(_is_held_as_it_is, columns)):
            values = _snapped_matrix(array, columns)
            return values, _notes(_count_faults(values, columns))
        opened = open_columns(SOURCE, [c.name for c in columns], list(array.T), Notation())
    matrices = [values for values, _, _ in _coded(opened, columns)]
    values = np.concatenate([np.empty((0, len(columns))), *matrices])
    return values, _notes(_count_faults(values, columns))


def encode_file(
    file: str | PathLike[str] | TableFile, columns: Sequence[Column]
) -> Iterator[tuple[Floats, Notes]]:
    """Every row of a file in order, in one or more batches. The last has the notes on them all."""
    file = file if isinstance(file, TableFile) else TableFile(Path(file))
    rows = open_files(file, [column.name for column in columns], keep_blank=True)
    found: Counter[tuple[str, str]] = Counter()
    held: Floats = np.empty((0, len(columns)))
    blank = short = 0
    for values, batch, understood in _coded(rows, columns):
        if len(held):
            yield held, ()
        held, rows = values, understood
        found += _count_faults(values, columns)
        blank, short = blank + batch.blank, short + batch.short
    yield held, (*rows.notes_after(blank, short), *_notes(found))


def encode_whole_file(
    file: TableFile, columns: Sequence[Column]
) -> Iterator[tuple[Floats, Batch | None, Notes]]:
    """Each batch's values, beside all of its cells as they were read; and last the notes alone."""
    rows = open_files(file, [column.name for column in columns], keep_blank=True)
    found: Counter[tuple[str, str]] = Counter()
    notes = rows.notes
    for values, batch, understood in _coded(rows, columns, rows.names):
        found, notes = found + _count_faults(values, columns), understood.notes
        yield values, replace(batch, cells={name: batch.cells[name] for name in rows.names}), ()
    yield np.empty((0, len(columns))), None, (*notes, *_notes(found))


def _coded(
    rows: Rows, columns: Sequence[Column], others: Sequence[str] = ()
) -> Iterator[tuple[Floats, Batch, Rows]]:
    """Each batch's values, with the rows as they are understood by then."""
    names, done = [column.name for column in columns], 0
    for name in names:
        find_name(name, rows.names, rows.source)
    read = list(dict.fromkeys([*names, *others]))
    while True:
        batches = (batch for part in rows.parts for batch in part.batches(read))
        try:
            for batch in islice(batches, done, None):
                yield code_batch(batch, columns), batch, rows
                done += 1
        except Doubt as error:
            rows = settle(rows, names, error)
        else:
            return rows.check_unchanged()


def _is_held_as_it_is(column: Column) -> bool:
    return column.numeric and not column.dated and not column.offset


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
