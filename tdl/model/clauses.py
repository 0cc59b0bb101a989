"""The conditions that a batch of boxes puts on one column."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.model.conditional import Conditional
from tdl.model.level_sets import LevelSets
from tdl.schema.columns import Column

# Missing cells sort here when rows are counted, past the end of every range.
MISSING = math.inf
_LARGEST = float(np.finfo(float).max)
# Up to this many levels or clauses, a clauses-by-levels matrix is quicker than the runs.
_FEW = 64


@dataclass(frozen=True, eq=False)
class Ranges:
    """Box `box[i]` needs low[i] <= x <= high[i], or a missing cell where `missing[i]`.

    `box` rises strictly. On a stepped column the ends lie halfway between grid points.

    Example:
        >>> ranges = Ranges.covering(Column("n", step=1), np.arange(1), np.ones(1), np.array([3.0]))
        >>> ranges.high.tolist(), ranges.holds(np.array([0, 3, np.nan])).tolist()
        ([3.5], [[False, True, False]])
    """

    box: Ints
    low: Floats
    high: Floats
    missing: Bools

    @staticmethod
    def covering(column: Column, box: Ints, low: Floats, high: Floats) -> "Ranges":
        """The ranges from low to high inclusive, where an end may be a row's value."""
        if column.step:
            first, last = column.steps_within(low, high)
            low, high = column.cut(first - 1), column.cut(last)
        return Ranges(box, low, high, np.zeros(len(box), bool))

    def take(self, part: slice | Ints, box: Ints) -> "Ranges":
        """These clauses, for other boxes."""
        return Ranges(box, self.low[part], self.high[part], self.missing[part])

    def key(self) -> object:
        """What equal clauses have in common, whatever their boxes."""
        return self.low.tobytes(), self.high.tobytes(), self.missing.tobytes()

    def distinct(self) -> tuple[Ints, Ints]:
        """The places of some clauses that stand for all, and each clause's place among those."""
        keys = np.array([self.missing, self.high, self.low])
        if (keys == keys[:, :1]).all():
            return np.zeros(1, int), np.zeros(len(self.box), int)
        order = np.lexsort(keys)
        keys, fresh = keys[:, order], np.ones(len(order), bool)
        fresh[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
        which = np.empty(len(order), int)
        which[order] = fresh.cumsum() - 1
        return order[fresh], which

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
        """Which clauses no cell can meet."""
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


class Choices:
    """Box `box[i]` needs a level of the set `chosen[i]`, or a missing cell where `missing[i]`.

    `chosen` is a (clauses, levels) matrix of booleans or, for a column of many levels,
    `LevelSets`. If the last level pools several labels, a clause may take only some of them:
    `share[i]` is then its part of that level. A counted row of that level is taken to have a
    label that no clause names, and `chosen` holds the level if such a row meets the clause.

    Example:
        >>> choices = Choices(np.arange(1), np.array([[True, False]]), np.array([True]))
        >>> choices.holds(np.array([0, 1, np.nan])).tolist()
        [[True, False, True]]
    """

    def __init__(
        self, box: Ints, chosen: Bools | LevelSets, missing: Bools, share: Floats | None = None
    ) -> None:
        self.box, self.missing, self.share = box, missing, share
        self.sets = chosen if isinstance(chosen, LevelSets) else LevelSets.from_dense(chosen)

    @staticmethod
    def listing(column: Column, box: Ints, clause: Ints, codes: Ints, missing: Bools) -> "Choices":
        """The clauses in which number clause[i] holds the level codes[i], with no matrix."""
        return Choices(box, LevelSets.of(len(box), len(column.levels), clause, codes), missing)

    def take(self, part: slice | Ints, box: Ints) -> "Choices":
        """These clauses, for other boxes."""
        share = None if self.share is None else self.share[part]
        return Choices(box, self.sets.take(part), self.missing[part], share)

    def key(self) -> object:
        """As for ranges."""
        fields = self.sets.owner, self.sets.first, self.sets.stop, self.missing, self.share
        return [own is None or own.tobytes() for own in fields]

    def distinct(self) -> tuple[Ints, Ints]:
        """As for ranges, but only clauses that are all alike are found to be."""
        every, fields = np.arange(len(self.box)), [self.missing, self.share]
        alike = self.sets.alike() and all(x is None or (x == x[0]).all() for x in fields)
        return (every[:1], 0 * every) if alike else (every, every)

    def complements(self) -> tuple["Choices", "Choices"]:
        """Everything else, and nothing: a pair, as for ranges."""
        always, none = np.ones(len(self.box), bool), np.empty(0, int)
        share = None if self.share is None else 1 - self.share
        return (
            Choices(self.box, self.sets.flipped(always), ~self.missing, share),
            Choices(self.box, LevelSets.of(len(always), self.sets.levels, none, none), ~always),
        )

    @property
    def empty(self) -> Bools:
        """Which clauses no cell can meet."""
        some = (self.sets.sizes() > 0) | self.missing
        return np.asarray(~some if self.share is None else ~some & (self.share == 0))

    @property
    def chosen(self) -> Bools:
        """Shape (clauses, levels)."""
        return self.sets.dense()

    @property
    def states(self) -> Bools | Floats:
        """Shape (clauses, levels + 1): each clause's part of each level, and last of a gap.

        For a column of many levels, `masses` and `entries` need far less memory.
        """
        states = np.column_stack([self.chosen, self.missing])
        if self.share is None:
            return states
        weights = states.astype(float)
        weights[:, -2] = self.share
        return weights

    def entries(self) -> tuple[Ints, Ints]:
        """(clause, state) for every state that a clause holds, in order. A gap is the last."""
        (clause, code), gaps = self.sets.members(), np.flatnonzero(self.missing)
        if not len(gaps):
            return clause, code
        places = np.searchsorted(clause, gaps, "right")
        return np.insert(clause, places, gaps), np.insert(code, places, self.sets.levels)

    def masses(self, states: Floats, table: Conditional | None = None) -> Floats:
        """Shape (clauses, k), from the (levels, k) masses of the levels and then of any gap.

        Their sparse `table`, if they have one, is quicker to multiply.
        """
        sets, levels = self.sets, self.sets.levels
        single = np.array_equal(sets.owner, np.arange(sets.count)) and not self.missing.any()
        if single and self.share is None and (sets.stop == sets.first + 1).all():
            return states[sets.first]
        if min(levels, sets.count) <= _FEW:
            parts = self.states[:, : len(states)].astype(float)
            return table.expect(parts) if table else np.asarray(parts @ states)
        masses = self.sets.sums(states[:levels])
        if self.share is not None:
            masses += (self.share - self._holds_last())[:, None] * states[levels - 1]
        if len(states) > levels:
            masses[self.missing] += states[levels]
        return np.maximum(masses, 0, out=masses)

    def last_share(self) -> Floats:
        """Each clause's part of the last level."""
        return self._holds_last().astype(float) if self.share is None else self.share

    def holds(self, cells: Floats) -> Bools:
        """Shape (clauses, cells)."""
        levels = self.sets.levels
        codes, line = np.unique(np.nan_to_num(cells, nan=levels).astype(int), return_inverse=True)
        met = self.sets.contain(codes) | (self.missing[:, None] & (codes == levels))
        return np.asarray(met[:, line])

    def edges(self) -> tuple[Ints, Floats]:
        """(clause, edge) pairs: a cell meets a clause if it is <= an odd number of its edges."""
        sets, gaps = self.sets, np.flatnonzero(self.missing)
        inner = sets.first > 0
        clause = np.r_[sets.owner[inner], sets.owner, gaps, gaps]
        under_gap, gap = np.full((2, len(gaps)), [[sets.levels - 0.5], [MISSING]])
        return clause, np.r_[sets.first[inner] - 0.5, sets.stop - 0.5, under_gap, gap]

    def _holds_last(self) -> Bools:
        return self.sets.contain(np.array([self.sets.levels - 1]))[:, 0]


Clauses: TypeAlias = Ranges | Choices


def intersected(*parts: Clauses) -> Clauses:
    """One clause for each box, from clauses of one column whose boxes may repeat, in any order.

    Of the clauses of one box, at most one may take only a part of a pooled level.
    """
    box = np.concatenate([part.box for part in parts])
    if len(parts) == 1 and (box[1:] > box[:-1]).all():
        return parts[0]
    order = np.argsort(box, kind="stable")
    first = np.flatnonzero(np.diff(box[order], prepend=-1))

    def joined(join: np.ufunc, fields: list[np.ndarray]) -> np.ndarray:
        return np.asarray(join.reduceat(np.concatenate(fields)[order], first))

    boxes, missing = box[order][first], joined(np.logical_and, [part.missing for part in parts])
    if ranges := [part for part in parts if isinstance(part, Ranges)]:
        low = joined(np.maximum, [part.low for part in ranges])
        return Ranges(boxes, low, joined(np.minimum, [part.high for part in ranges]), missing)
    choices = [part for part in parts if isinstance(part, Choices)]
    group = np.searchsorted(boxes, box)
    sets = LevelSets.common([part.sets for part in choices], group, len(boxes))
    if all(part.share is None for part in choices):
        return Choices(boxes, sets, missing)
    return Choices(boxes, sets, missing, joined(np.minimum, [c.last_share() for c in choices]))
