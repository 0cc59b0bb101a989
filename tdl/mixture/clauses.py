"""The conditions that a batch of boxes puts on one column."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.data.columns import Column

# Missing cells sort here when rows are counted, past the end of every range.
MISSING = math.inf
_LARGEST = float(np.finfo(float).max)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Box `box[i]` needs low[i] <= x <= high[i], or a missing cell where `missing[i]`.

    `box` rises strictly. On a stepped column the ends lie halfway between grid points.
    """

    box: Ints
    low: Floats
    high: Floats
    missing: Bools

    @staticmethod
    def covering(column: Column, box: Ints, low: Floats, high: Floats) -> "Ranges":
        """The ranges from low to high inclusive, where an end may be a row's value."""
        if column.step:
            low = column.origin + (np.ceil(column.steps(low)) - 0.5) * column.step
            high = column.origin + (np.floor(column.steps(high)) + 0.5) * column.step
        return Ranges(box, low, high, np.zeros(len(box), bool))

    def take(self, part: slice | Ints, box: Ints) -> "Ranges":
        return Ranges(box, self.low[part], self.high[part], self.missing[part])

    def holds(self, cells: Floats) -> Bools:
        """Shape (clauses, cells)."""
        inside = (self.low[:, None] <= cells) & (cells <= self.high[:, None])
        return np.asarray(inside | (self.missing[:, None] & np.isnan(cells)))

    def edges(self) -> tuple[Ints, Floats]:
        """(clause, edge) pairs: a cell meets a clause if it is <= an odd number of its edges."""
        under, over = np.nextafter(self.low, -np.inf), np.minimum(self.high, _LARGEST)
        edges = np.column_stack([under, over, *np.full((2, len(under)), [[_LARGEST], [MISSING]])])
        real = self.low <= self.high
        used = np.column_stack([real & (under > -np.inf), real, self.missing, self.missing])
        return np.nonzero(used)[0], edges[used]


@dataclass(frozen=True, eq=False)
class Choices:
    """Box `box[i]` needs a level marked in `chosen[i]`, or a missing cell where `missing[i]`."""

    box: Ints
    chosen: Bools
    missing: Bools

    def take(self, part: slice | Ints, box: Ints) -> "Choices":
        return Choices(box, self.chosen[part], self.missing[part])

    @property
    def states(self) -> Bools:
        """Shape (clauses, levels + 1), with the missing cell last."""
        return np.column_stack([self.chosen, self.missing])

    def holds(self, cells: Floats) -> Bools:
        codes = np.nan_to_num(cells, nan=self.chosen.shape[1]).astype(int)
        return np.asarray(self.states[:, codes] & (codes >= 0))

    def edges(self) -> tuple[Ints, Floats]:
        clause, level = np.nonzero(np.diff(self.states, axis=1, append=False))
        return clause, np.where(level == self.chosen.shape[1], MISSING, level + 0.5)


Clauses: TypeAlias = Ranges | Choices
