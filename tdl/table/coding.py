"""Turning cells into the numbers that a model works with, and finding those that it cannot hold."""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.io.batches import Batch
from tdl.schema.columns import UNSEEN, Column, Level, spell
from tdl.schema.kinds import not_a_number


def code_batch(batch: Batch, columns: Sequence[Column]) -> Floats:
    """The batch as a (rows, columns) matrix. Its cells are found under the columns' names."""
    values = np.empty((len(batch), len(columns)))
    for position, column in enumerate(columns):
        values[:, position] = code_column(batch, column)
    return values


def code_column(batch: Batch, column: Column) -> Floats:
    cells = batch.cells[column.name]
    if column.numeric:
        if (unreadable := cells.unreadable).any():
            raise not_a_number(batch.cell(column.name, int(unreadable.argmax())), column.name)
        return column.snap(cells.numbers)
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
        found[f"below its minimum of {column.low:.15g}"] = values < column.low
    if column.high < np.inf:
        found[f"above its maximum of {column.high:.15g}"] = values > column.high
    if column.step:
        steps = column.steps(values)
        whole = column.kind == "integer" and column.step == 1
        fault = "not whole" if whole else f"off its step of {column.step:.15g}"
        found[fault] = steps > np.floor(steps)
    return {fault: rows for fault, rows in found.items() if rows.any()}
