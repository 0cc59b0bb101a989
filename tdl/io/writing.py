"""Encoded rows as a pandas frame or as CSV."""

import io
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdl.arrays import Floats
from tdl.io.arrow import from_numpy, from_texts
from tdl.io.batches import batch_rows
from tdl.schema.columns import Column, spell
from tdl.schema.notation import guard
from tdl.threads import blocks, cores, in_parallel


def decode(values: Floats, columns: Sequence[Column]) -> Any:
    """A pandas frame of encoded rows, with integers as integers and categories as their labels."""
    import pandas as pd

    frame = {}
    for column, cells in zip(columns, values.T, strict=True):
        if column.numeric:
            series = pd.Series(cells, copy=True)
            if column.kind == "integer" and _fits_int64(cells):
                series = series.astype("Int64" if series.hasnans else "int64")
        else:
            gaps = ~(cells >= 0)
            levels = pd.Series(column.levels)
            if gaps.any() and levels.dtype.kind in "ib":
                levels = levels.convert_dtypes()
            codes = np.where(gaps, -1, cells).astype(np.intp)
            series = pd.Series(levels.array.take(codes, allow_fill=True))
        frame[column.name] = series
    return pd.DataFrame(frame, copy=False)


def write_csv(
    stream: IO[Any], values: Floats, columns: Sequence[Column], header: bool = True
) -> None:
    """Write encoded rows to a text or binary stream. A plain `Column(name)` suits any numbers."""
    binary = isinstance(stream, io.RawIOBase | io.BufferedIOBase)

    def write(text: bytes | memoryview) -> None:
        stream.write(text if binary else str(text, "utf-8"))

    if header:
        write((",".join(_field(column.name) for column in columns) + "\n").encode())
    batches = blocks(len(values), batch_rows(len(columns)))
    for group in blocks(len(batches), cores()):
        for text in in_parallel(lambda rows: _lines(values[rows], columns), batches[group]):
            write(text)


def _lines(values: Floats, columns: Sequence[Column]) -> memoryview:
    comma, newline, nothing = from_texts([",", "\n", ""])
    fields = [_fields(cells, column) for column, cells in zip(columns, values.T, strict=True)]
    if (empty := np.isnan(values).all(axis=1)).any():
        # Readers pass over a row with nothing in it.
        fields[0] = pc.if_else(from_numpy(np.asarray(empty)), from_texts(["NA"])[0], fields[0])
    fields[-1] = pc.binary_join_element_wise(fields[-1], newline, nothing)
    lines = pc.binary_join_element_wise(*fields, comma)
    _, offsets, text = lines.buffers()
    return memoryview(text)[: np.frombuffer(offsets, np.int64)[len(lines)]]


def _fields(cells: Floats, column: Column) -> pa.Array:
    if not column.numeric:
        labels = from_texts([*(_field(spell(level)) for level in column.levels), ""])
        return labels.take(from_numpy(np.where(cells >= 0, cells, len(labels) - 1).astype(int)))
    gaps = np.isnan(cells)
    whole = column.kind == "integer" and _fits_int64(cells)
    numbers = np.where(gaps, 0, cells).astype(np.int64) if whole else cells + 0.0
    texts = from_numpy(numbers).cast(pa.large_string())
    if not gaps.any():
        return texts
    return pc.if_else(from_numpy(gaps), from_texts([""])[0], texts)


def _field(text: str) -> str:
    text = guard(text)
    return '"' + text.replace('"', '""') + '"' if any(x in text for x in ',;|\t"\r\n') else text


def _fits_int64(cells: Floats) -> bool:
    return not ((np.abs(cells) >= 2.0**63) | (cells > np.floor(cells))).any()
