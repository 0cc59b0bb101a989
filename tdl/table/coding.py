"""Turning cells into the numbers that a model works with, and finding those that it cannot hold."""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.io.batches import Batch
from tdl.schema.columns import UNSEEN, Column, Level, spell
from tdl.schema.complaints import not_a_date, not_a_number, unexpected_zone
from tdl.schema.dates import DAY_SECONDS


def code_batch(batch: Batch, columns: Sequence[Column]) -> Floats:
    """The batch as a (rows, columns) matrix. Its cells are found under the columns' names."""
    values = np.empty((len(batch), len(columns)))
    for position, column in enumerate(columns):
        values[:, position] = code_column(batch, column)
    return values


def code_column(batch: Batch, column: Column) -> Floats:
    """One column's cells as the model holds them."""
    if not column.numeric:
        return _code_labels(batch, column)
    return column.snap(_days(batch, column) if column.dated else _numbers(batch, column))


def _numbers(batch: Batch, column: Column) -> Floats:
    cells, numbers = batch.cells[column.name], batch.numbers(column.name)
    if (unreadable := cells.unreadable).any():
        raise not_a_number(batch.cell(column.name, int(unreadable.argmax())), column.name)
    return cells.less(column.offset) if column.offset else numbers


def _days(batch: Batch, column: Column) -> Floats:
    """A date is the day on the cell's own clock."""
    name, dates = column.name, batch.dates(column.name)
    if (undated := np.isnan(dates.seconds)).any() and (
        undated := undated & ~batch.cells[name].absent
    ).any():
        raise not_a_date(batch.cell(name, int(undated.argmax())), name)
    if column.kind == "date":
        return np.floor(dates.seconds / DAY_SECONDS)
    if column.zone:
        return dates.in_utc(column.zone) / DAY_SECONDS
    if (zoned := ~np.isnan(dates.offsets + dates.seconds)).any():
        raise unexpected_zone(batch.cell(name, int(zoned.argmax())), name)
    return dates.seconds / DAY_SECONDS


def _code_labels(batch: Batch, column: Column) -> Floats:
    cells = batch.cells[column.name]
    codes, labels = cells.labels()
    gaps = cells.notation.gap_labels
    unnamed = len(column.levels) - 1 if column.pooled else UNSEEN

    def code(label: Level) -> float:
        is_gap = spell(label) in gaps
        if (found := column.code(label, exact=is_gap)) is not None:
            return found
        return np.nan if is_gap else unnamed

    return np.array([code(label) for label in labels], dtype=np.float64)[codes]


def faults(values: Floats, column: Column) -> dict[str, Bools]:
    """For each way in which some coded values lie outside a column's support, which they are."""
    found = {}
    if not column.numeric:
        found["not among its categories"] = values == UNSEEN
    if column.low > -np.inf:
        found[f"below its minimum of {column.format(column.low)}"] = values < column.low
    if column.high < np.inf:
        found[f"above its maximum of {column.format(column.high)}"] = values > column.high
    if column.step:
        steps = column.steps(values)
        whole = column.kind == "integer" and column.step == 1
        fault = "not whole" if whole else f"off its step of {column.describe_step()}"
        found[fault] = steps > np.floor(steps)
    return {fault: rows for fault, rows in found.items() if rows.any()}
