"""An expression of one column, as the values that it takes and the cells where it takes each."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events import formulas
from tdl.events.boxes import Boxes
from tdl.events.formulas import Formula
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.schema.columns import Column
from tdl.sql import calendar
from tdl.sql.expressions import Expression, Values, decoded, evaluate, is_null
from tdl.sql.polynomials import polynomial_of

MOST_CELLS = 200_000
# A grid with no more points than this is listed without a look at the expression.
_SHORT = 2048
_REPEATS = 3
_ROUNDING = {"floor": 0.0, "ceil": 0.0, "trunc": 0.0, "round": 0.5, "rint": 0.5}


class Extent(NamedTuple):
    """Nearly all of a column lies from `low` to `high`, at the `values` if it has only those."""

    low: float
    high: float
    values: Floats | None = None

    @staticmethod
    def listing(cells: Floats) -> "Extent":
        values = np.unique(cells[~np.isnan(cells)])
        values = values if len(values) else np.zeros(1)
        return Extent(values[0], values[-1], values)


@dataclass(frozen=True, eq=False)
class Tabulation:
    """The expression is `values[which[i]]` in cell i of the column, and a gap is the last cell.

    A category's other cells are its levels. A number's are ranges, from `starts` up to the next.
    """

    position: int
    column: Column
    starts: Floats
    which: Ints
    values: Values

    def formula(self, chosen: Bools) -> Formula:
        """The event that the expression has one of the chosen `values`."""
        *_, gap = cells = chosen[self.which]
        parts: list[Formula] = [formulas.Gap(self.position)] if gap and self.column.gaps else []
        if len(own := np.flatnonzero(cells[:-1])) and self.column.numeric:
            ends = zip(self.starts[own].tolist(), self._ends[own].tolist(), strict=True)
            parts += [formulas.InRange(self.position, *pair) for pair in ends]
        elif len(own):
            parts.append(formulas.InSet(self.position, frozenset(own.tolist())))
        return formulas.merged(*parts)

    @cached_property
    def unions(self) -> Boxes:
        """Where the expression has each of its `values`."""
        count, which = len(self.values), self.which[: len(self.starts) + self.column.gaps]
        clauses: Clauses
        if not self.column.numeric:
            box, codes = np.arange(count), np.arange(len(self.starts))
            gaps = (box == self.which[-1]) & self.column.gaps
            clauses = Choices.listing(self.column, box, self.which[:-1], codes, gaps)
            return Boxes(count, {self.position: clauses})
        order = np.argsort(which, kind="stable")
        low, high = np.r_[self.starts, np.inf][order], np.r_[self._ends, -np.inf][order]
        clauses = Ranges(np.arange(len(order)), low, high, order == len(self.starts))
        return Boxes(len(order), {self.position: clauses}).owned(which[order], count)

    @property
    def repeats(self) -> bool:
        """Whether a number's ranges come back to the same values again and again, as months do."""
        return self.column.numeric and len(self.starts) > _REPEATS * len(self.values)

    def at(self, cells: Floats) -> Ints:
        """The place among the `values` of the expression at each held cell."""
        places = np.searchsorted(self.starts, cells, "right") - 1
        return self.which[np.where(np.isnan(cells), -1, places)]

    @property
    def _ends(self) -> Floats:
        return np.append(np.nextafter(self.starts[1:], -np.inf), np.inf)


class _Endless(Exception):
    """The expression has too many values, or changes in a way that cannot be followed."""


def tabulate(
    own: Expression, leaf: Expression, column: Column, extent: Extent | None
) -> Tabulation | None:
    """Beyond the extent, the expression is taken to keep the value that it has at its end."""
    try:
        starts, probes = _cells(own, leaf, column, extent)
    except _Endless:
        return None
    found = evaluate(own, {leaf: decoded(column, leaf.kind, np.r_[probes, np.nan])})
    values, which = distinct(found if column.gaps else found[:-1])
    which = which if column.gaps else np.r_[which, 0]
    if column.numeric:
        heads = np.flatnonzero(np.diff(which[:-1], prepend=-1))
        starts, which = np.r_[-np.inf, starts[heads[1:]]], np.r_[which[heads], which[-1]]
    return Tabulation(leaf.value, column, starts, which, values)


def distinct(values: Values) -> tuple[Values, Ints]:
    """The values that occur, rising with NULL last, and each one's place among those."""
    nulls = is_null(values)
    found, inner = np.unique(values[~nulls], return_inverse=True)
    which = np.full(len(values), len(found))
    which[~nulls] = inner
    return np.concatenate([found, values[nulls][:1]]), which


def _cells(
    own: Expression, leaf: Expression, column: Column, extent: Extent | None
) -> tuple[Floats, Floats]:
    """Where each cell starts, and a value in it. The expression is the same throughout a cell."""
    if extent is None:
        return (codes := np.arange(len(column.levels), dtype=float)), codes
    if column.offset:
        raise _Endless
    if extent.values is not None:
        return np.r_[-np.inf, extent.values[1:] / 2 + extent.values[:-1] / 2], extent.values
    ends = np.array(extent[:2])
    if not column.step:
        cuts = _cuts(own, leaf, column, ends) if extent.low < extent.high else np.empty(0)
        cuts = np.unique(np.r_[ends, np.clip(np.r_[cuts, column.atoms], *ends)])
        starts = np.column_stack([cuts, np.nextafter(cuts, np.inf)]).ravel()[:-1]
        return starts, np.column_stack([cuts, cuts / 2 + np.r_[cuts[1:], 0] / 2]).ravel()[:-1]
    first, last = np.rint(column.steps(ends))
    try:
        if last - first < _SHORT:
            raise _Endless
        near = np.floor(column.steps(_cuts(own, leaf, column, ends)))[:, None] + np.arange(-1, 3)
        steps = np.unique(np.clip(np.r_[first, near.ravel()], first, last))
    except _Endless:
        steps = _whole_numbers(first, last)
    return column.cut(steps - 1), column.grid(steps)


def _cuts(own: Expression, leaf: Expression, column: Column, ends: Floats) -> Floats:
    """The column's values at which the expression may change, between which it cannot."""
    if own.op == "column":
        raise _Endless
    if not own.positions or (own.op == "null" and own.args[0] == leaf):
        return np.empty(0)
    inner, zone = own.args[0], ""
    if own.op in ("<", "="):
        inner = Expression("-", "number", own.args)
    elif own.op == "index" and inner.op == "to wall":
        inner, zone = inner.args[0], inner.value
    line = polynomial_of(inner, {leaf.value: column})
    if own.op not in ("<", "=", "in", "index", *_ROUNDING) or line is None or line.degree > 1:
        return np.concatenate([_cuts(each, leaf, column, ends) for each in own.args])
    slope, offset = line.monomials[leaf.value,], line.monomials.get((), 0.0)
    low, high = np.sort(slope * ends + offset)
    if own.op == "index":
        # A day more at each end allows for any zone.
        counts = _whole_numbers(*calendar.index(np.array([low - 1, high + 1]), own.value))
        marks = calendar.start(counts, own.value)
        marks = calendar.from_wall(marks, zone) if zone else marks
    elif own.op in _ROUNDING:
        marks = _whole_numbers(low - 1, high) + _ROUNDING[own.op]
    else:
        marks = np.array(own.value or [0.0], float)
    return np.asarray((marks - offset) / slope if slope else np.empty(0))


def _whole_numbers(low: float, high: float) -> Floats:
    if not high - low < MOST_CELLS:
        raise _Endless
    return math.floor(low) + np.arange(math.floor(high) - math.floor(low) + 1.0)
