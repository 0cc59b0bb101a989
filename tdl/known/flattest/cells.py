"""A column's domain, cut into the cells that the facts tell apart. Each cell is flat inside."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import formulas
from tdl.events.formulas import InRange, InRanges, InSet
from tdl.model import normal
from tdl.model.categorical import Categorical
from tdl.model.components import Factor
from tdl.model.numeric import Numeric
from tdl.model.rules import Lookup
from tdl.model.warp import Warp
from tdl.schema.columns import Column

# A column with no more steps than this is held as a list of them, which is exact.
_MOST_LISTED = 4096
# Otherwise a cell is a standard Gaussian, cut off at this score and warped to be flat.
_REACH = 9.0
_MANY_CELLS = 64


@dataclass(frozen=True, eq=False)
class Cells:
    """`edges` part a numeric column's cells, in steps if it has them.

    A category has `groups` in their place: the cell of each level.
    """

    column: Column
    edges: Floats
    groups: Ints | None = None

    @staticmethod
    def cut(column: Column, tests: Sequence[formulas.Test]) -> "Cells":
        """The fewest cells on which each of the column's own tests is constant."""
        if not column.numeric:
            levels, groups = np.arange(len(column.levels)), np.zeros(len(column.levels), int)
            for test in (test for test in set(tests) if isinstance(test, InSet)):
                split = 2 * groups + formulas.passes(test, 1.0 * levels)
                groups = np.unique(split, return_inverse=True)[1]
            return Cells(column, np.empty(0), groups)
        ranges = (test for test in tests if isinstance(test, InRange | InRanges))
        ends = np.array([end for test in ranges for end in formulas.ends(test)]).reshape(-1, 2)
        ends = np.r_[[[column.low, column.high]], np.clip(ends, -1e300, 1e300)]
        if column.step:
            near = np.clip(ends, column.low - 2 * column.step, column.high + 2 * column.step)
            ends = np.column_stack(column.steps_within(*near.T)) + np.array([-0.5, 0.5])
        return Cells(column, _distinct(np.clip(ends, *ends[0]).ravel()))

    def finer(self, pieces: int, graded: bool) -> "Cells":
        """With about so many more cells. `graded` ones shrink toward both ends of the column."""
        (low, high), shares = self.edges[[0, -1]], np.linspace(0, 1, pieces + 1)
        if self.column.step and high - low <= pieces:
            return Cells(self.column, np.arange(low, high + 0.5))
        if graded:
            near = np.geomspace(0.03 / pieces**2, 0.1, pieces // 3)
            shares = np.r_[0, near, np.linspace(0.1, 0.9, pieces // 3), 1 - near, 1]
        more = low + (high - low) * shares
        more = np.rint(more - low) + low if self.column.step else np.clip(more, low, high)
        return Cells(self.column, _distinct(np.r_[self.edges, more]))

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def shares(self) -> Floats:
        """Each cell's part of the domain."""
        sizes = np.diff(self.edges) if self.groups is None else np.bincount(self.groups)
        return np.asarray(sizes / sizes.sum()) if sizes.sum() else np.ones(1)

    @property
    def single(self) -> bool:
        """Whether each cell holds one value."""
        return not np.ptp(self.edges) or (bool(self.column.step) and np.diff(self.edges).max() == 1)

    @property
    def means(self) -> Floats:
        """The mean of each cell of a numeric column."""
        if not self.column.step:
            return self.at(0.5)
        return (self.at(0.0) + self.at(1 - 1e-15)) / 2

    def at(self, share: float) -> Floats:
        """The value at this share of the way through each cell; of a category, its first level."""
        if self.groups is not None:
            return np.unique(self.groups, return_index=True)[1].astype(float)
        low, sizes = self.edges[:-1], np.diff(self.edges)
        if self.column.step:
            return self.column.grid(low + 0.5 + np.floor(share * sizes))
        return np.asarray(low + share * sizes)

    def factor(self, position: int) -> tuple[Factor, Lookup | None]:
        """The factor that has a flat state for each cell, and any rule that it needs."""
        column, groups, rule = self.column, self.groups, None
        if column.step and np.ptp(self.edges) <= _MOST_LISTED:
            steps = np.arange(self.edges[0] + 0.5, self.edges[-1])
            rule = Lookup((position,), (column,), column.grid(steps)[:, None])
            column, groups = rule.key, np.searchsorted(self.edges, steps) - 1
        if groups is not None:
            masses = groups[:, None] == np.arange(len(self))
            return Categorical(column, masses / masses.sum(axis=0)), rule
        if column.low == column.high:
            return Numeric.constant(column, column.low, 1), None
        centres = 2 * _REACH * np.arange(len(self))
        return Numeric(column, self._warp(), centres, np.ones(len(self))), None

    def _warp(self) -> Warp:
        within = np.r_[-_REACH, np.linspace(-4, 4, 17 if len(self) > _MANY_CELLS else 65)]
        shares = np.r_[0, normal.cdf(within[1:])]
        scores = np.r_[(2 * _REACH * np.arange(len(self))[:, None] + within).ravel(), 0]
        scores[-1] = (2 * len(self) - 1) * _REACH
        values = self.edges[:-1, None] + np.diff(self.edges)[:, None] * shares
        values, first = np.unique(np.r_[values.ravel(), self.edges[-1]], return_index=True)
        return Warp(scores[first], values, (not self.column.step,) * 2, smooth=True)


def _distinct(edges: Floats) -> Floats:
    """In order, without those that only rounding sets apart. A constant keeps its two."""
    edges = np.sort(edges)
    apart = np.diff(edges) > 1e-13 * np.maximum(np.abs(edges[1:]), 1e-3 * np.ptp(edges))
    return np.asarray(np.r_[edges[0], edges[1:][apart][:-1], edges[-1]])
