"""Telling weights that count repeated rows from those of a survey."""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.io.batches import Batch

# Pairs of equal rows that chance would have made, in a table that has none.
_EXPECTED_PAIRS = 10


def are_frequencies(sample: Sequence[Batch], names: Sequence[str], weights: Floats) -> bool:
    """Whether whole weights say how often each row occurs.

    They do, unless there are many large ones, as in a survey, whose rows stand for people that
    were not asked. Even those are frequencies if the rows have been grouped: all differ, though
    their columns have so few values that many would be equal by chance.
    """
    if len(weights) <= 100 or np.median(weights) <= 20:
        return True
    cells, row = 1.0, np.zeros(len(weights), np.int64)
    for name in names:
        distinct, code = np.unique(_as_numbers(sample, name), return_inverse=True)
        distinct = distinct[np.isfinite(distinct)]
        if len(distinct) > 1:
            cells *= float(np.ptp(distinct) / np.diff(distinct).min()) + 1
        if len(weights) ** 2 / 2 < _EXPECTED_PAIRS * cells:
            return False
        row = np.unique(row * len(weights) + code, return_inverse=True)[1]
    return bool(row.max() + 1 == len(weights))


def _as_numbers(sample: Sequence[Batch], name: str) -> Floats:
    """A column's numbers, or else a number for each of its labels."""
    columns = [batch.cells[name] for batch in sample]
    if not any(cells.unreadable.any() for cells in columns):
        return np.concatenate([cells.numbers for cells in columns])
    known: dict[object, int] = {}
    return np.concatenate(
        [
            np.array([known.setdefault(label, len(known)) for label in labels], float)[codes]
            for codes, labels in (cells.labels() for cells in columns)
        ]
    )
