"""The conditions that a batch of boxes puts on one column."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.schema.columns import Column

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

    def complements(self) -> tuple["Ranges", "Ranges"]:
        """What is under each range, with a missing cell if that is outside it, and what is over."""
        real, never = self.low <= self.high, np.zeros(len(self.box), bool)
        under = np.where(real, np.nextafter(self.low, -np.inf), np.inf)
        over = np.where(real, np.nextafter(self.high, np.inf), np.inf)
        return (
            Ranges(self.box, np.where(under > -np.inf, -np.inf, np.inf), under, ~self.missing),
            Ranges(self.box, over, np.where(over < np.inf, np.inf, -np.inf), never),
        )

    @property
    def empty(self) -> Bools:
        return np.asarray((self.low > self.high) & ~self.missing)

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

    def complements(self) -> tuple["Choices", "Choices"]:
        """Everything else, and nothing: a pair, as for ranges."""
        nothing = Choices(self.box, np.zeros_like(self.chosen), np.zeros_like(self.missing))
        return Choices(self.box, ~self.chosen, ~self.missing), nothing

    @property
    def empty(self) -> Bools:
        return np.asarray(~(self.chosen.any(axis=1) | self.missing))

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


def intersected(*parts: Clauses) -> Clauses:
    """One clause for each box, from clauses of one column whose boxes may repeat, in any order."""
    box = np.concatenate([part.box for part in parts])
    order = np.argsort(box, kind="stable")
    first = np.flatnonzero(np.diff(box[order], prepend=-1))

    def joined(join: np.ufunc, field: str) -> np.ndarray:
        values = np.concatenate([getattr(part, field) for part in parts])[order]
        return np.asarray(join.reduceat(values, first, axis=0))

    box, missing = box[order][first], joined(np.logical_and, "missing")
    if isinstance(parts[0], Choices):
        return Choices(box, joined(np.logical_and, "chosen"), missing)
    return Ranges(box, joined(np.maximum, "low"), joined(np.minimum, "high"), missing)
