"""Encoded rows as a pandas frame or as CSV."""

import io
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdl.arrays import Bools, Floats, Ints
from tdl.io.arrow import from_numpy, from_texts
from tdl.io.batches import batch_rows
from tdl.schema.columns import Column, spell
from tdl.schema.dates import DAY_SECONDS, showable, time_zone
from tdl.schema.notation import guard
from tdl.threads import blocks, cores, in_parallel


def decode(values: Floats, columns: Sequence[Column]) -> Any:
    """A pandas frame of encoded rows, with integers, dates and labels as such.

    It may share memory with `values`.
    """
    import pandas as pd

    frame = {}
    for column, cells in zip(columns, values.T, strict=True):
        if column.dated:
            moments = _moments(cells, column).cast(
                pa.timestamp("us", "UTC" if column.zone else None)
            )
            series = moments.to_pandas()
            series = series.dt.tz_convert(time_zone(column.zone)) if column.zone else series
        elif column.offset:
            series = pd.Series(
                pd.array([None if x != x else column.value(x) for x in cells.tolist()])
            )
        elif column.numeric:
            if (whole := _as_integers(cells, column)) is None:
                series = pd.Series(np.ascontiguousarray(cells), copy=False)
            else:
                integers = pd.arrays.IntegerArray(*whole) if whole[1].any() else whole[0]
                series = pd.Series(integers, copy=False)
        elif column.ordered:
            codes = np.where(cells >= 0, cells, -1).astype(np.intp)
            series = pd.Series(pd.Categorical.from_codes(codes, column.levels, ordered=True))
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
    if column.dated:
        form = "%Y-%m-%d" if column.kind == "date" else "%Y-%m-%dT%H:%M:%S"
        texts = pc.strftime(_moments(cells, column), f"{form}%Ez" if column.zone else form)
    elif column.offset:
        texts = from_texts(map(column.format, np.nan_to_num(cells).tolist()))
    elif whole := _as_integers(cells, column):
        texts = from_numpy(whole[0])
    else:
        texts = from_numpy(cells + 0.0)
    texts = texts.cast(pa.large_string())
    if not gaps.any():
        return texts
    return pc.if_else(from_numpy(gaps), from_texts([""])[0], texts)


def _field(text: str) -> str:
    text = guard(text)
    return '"' + text.replace('"', '""') + '"' if any(x in text for x in ',;|\t"\r\n') else text


def _moments(days: Floats, column: Column) -> pa.Array:
    """A dated column's cells as timestamps."""
    unit, each = ("us", 10**6) if column.kind == "datetime" and column.second_places else ("s", 1)
    within = showable(column.rounded(np.nan_to_num(days)), column.zone)
    ticks = from_numpy(np.rint(within * DAY_SECONDS * each).astype(np.int64))
    present = pc.if_else(from_numpy(np.isnan(days)), pa.nulls(len(days), pa.int64()), ticks)
    return present.cast(pa.timestamp(unit, column.zone or None))


def _as_integers(cells: Floats, column: Column) -> tuple[Ints, Bools] | None:
    """The cells of a column of whole numbers, and its gaps, unless some do not fit in 64 bits."""
    if column.kind != "integer" and column.decimals != 0:
        return None
    with np.errstate(invalid="ignore"):
        integers = cells.astype(np.int64)
    gaps = integers != cells
    fits = integers.max(initial=0) < 2**63 - 1 and np.isnan(cells[gaps]).all()
    return (integers, gaps) if fits else None
