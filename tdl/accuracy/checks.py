"""Fresh queries of many kinds, with the table's own answers. No fit ever sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events.boxes import Boxes
from tdl.events.sums import Sums
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.level_sets import LevelSets
from tdl.schema.columns import Column
from tdl.table.table import Table

FILTERS, SHARES, MEANS = 3200, 1400, 1400
_MOST_NAMED = 24
# The most columns whose means are checked, which keeps the cost linear in a wide table.
_MOST_AVERAGED = 48
# The rows whose values give the clauses their ends.
_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Checks:
    """Queries on boxes, of which each kind is in random order.

    Attributes:
        events: `FILTERS` plain events, and then `SHARES` events joined with their conditions.
        conditions: Those conditions.
        groups: Boxes in which the column `averaged[i]` is present.
        sums: What a pass over the rows must total.
    """

    events: Boxes
    conditions: Boxes
    groups: Boxes
    averaged: Ints
    sums: Sums

    @staticmethod
    def draw(table: Table, rng: np.random.Generator) -> "Checks":
        """Events name 1 to 24 columns, and most are around a row."""
        rows = table.values[rng.choice(len(table.values), min(_ROWS, 8 * table.rows))]
        columns, width = table.columns, len(table.columns)

        def named(sizes: Ints) -> Ints:
            return np.asarray(rng.random((len(sizes), width)).argsort(axis=1) - sizes[:, None])

        sizes = rng.choice([1, 2, 3, 0], FILTERS, p=[0.25, 0.3, 0.15, 0.3])
        sizes = np.where(sizes, sizes, rng.integers(1, min(width, _MOST_NAMED) + 1, FILTERS))
        order = named(np.minimum(np.r_[sizes, rng.choice([2, 2, 2, 3, 3, 4], SHARES)], width))
        events = _boxes(columns, rows, order < 0, rng)
        conditions = _only(events.between(slice(FILTERS, events.count)), order[FILTERS:] < -1)
        # A fifth of the conditions, and all that would be empty, also narrow the event's column.
        again = ((rng.random(SHARES) < 0.2) | (width == 1))[:, None] & (order[FILTERS:] == -1)
        wider = _boxes(columns, rows, again, rng)
        conditions = conditions.paired(wider)
        events = events.paired(Boxes.joined([Boxes(FILTERS, {}), wider]))

        numbers = [p for p, c in enumerate(columns) if c.numeric and c.low < c.high]
        numbers = [p for p in numbers if not np.isnan(rows[:, p]).all()]
        numbers = sorted(rng.permutation(numbers)[:_MOST_AVERAGED].tolist())
        averaged = rng.choice(numbers, MEANS) if numbers else np.empty(0, int)
        sizes = rng.choice(6, len(averaged), p=[0.04, 0.42, 0.32, 0.14, 0.05, 0.03])
        gapped = np.array([column.gaps for column in columns])[averaged]
        groups = _boxes(columns, rows, named(sizes) < 0, rng).present(
            np.where(gapped, averaged, -1)
        )
        origins = {p: float(np.nanmedian(rows[:, p])) for p in numbers}
        every = Boxes.joined([events, conditions, groups])
        positions = np.r_[np.full(every.count - len(averaged), -1), averaged]
        return Checks(events, conditions, groups, averaged, Sums(every.clauses, positions, origins))

    def answers(self, means: Floats) -> "Answered":
        """From the means of `sums` over some rows."""
        shares, sums = means.reshape(2, -1)
        events, conditions, groups = np.split(shares, np.cumsum([FILTERS + SHARES, SHARES]))
        base, origins = np.r_[np.ones(FILTERS), conditions], self.sums.origins
        with np.errstate(divide="ignore", invalid="ignore"):
            averages = sums[len(sums) - len(groups) :] / np.where(groups > 0, groups, np.nan)
            averages += [origins[position] for position in self.averaged.tolist()]
            return Answered(self, events / base, base, groups, averages)


@dataclass(frozen=True, eq=False)
class Answered:
    """Each event's `share` of its condition's `base`, and each group's `size` and `mean`.

    Where a condition or a group is empty, its share or its mean is NaN.
    """

    checks: Checks
    share: Floats
    base: Floats
    size: Floats
    mean: Floats


def _boxes(
    columns: Sequence[Column], rows: Floats, named: Bools, rng: np.random.Generator
) -> Boxes:
    """With clauses where the (boxes, columns) matrix says. Some centres mix several rows."""
    centre, style = rng.integers(len(rows), size=len(named)), rng.random(len(named))
    # Most boxes on many columns have wide ranges, or they would all be nearly empty.
    narrowness = np.where(rng.random(len(named)) < 0.7, 2 / np.maximum(named.sum(axis=1), 2), 1)
    clauses: dict[int, Clauses] = {}
    for position, column in enumerate(columns):
        if len(box := np.flatnonzero(named[:, position])):
            cells, own = rows[:, position], style[box]
            centres = np.where(own < 0.8, cells[centre[box]], rng.choice(cells, len(box)))
            centres = np.where(own < 0.88, centres, rng.choice(np.unique(cells), len(box)))
            if column.numeric:
                ordered = np.sort(cells[~np.isnan(cells)])
                clauses[position] = _ranges(column, box, centres, ordered, narrowness[box], rng)
            else:
                clauses[position] = _choices(column, box, centres, rng)
    return Boxes(len(named), clauses)


def _ranges(
    column: Column,
    box: Ints,
    centres: Floats,
    ordered: Floats,
    narrowness: Floats,
    rng: np.random.Generator,
) -> Clauses:
    """Windows of ranks, windows of values, open ranges and single steps, at many widths."""
    count, gaps = len(box), np.isnan(centres)
    ordered = ordered if len(ordered) else np.zeros(1)
    style, side = rng.choice(4, count, p=[0.25, 0.3, 0.33, 0.12]), rng.random(count)
    style[rng.random(count) > narrowness] = 1
    lengths = 10 ** (-2.3 * narrowness * rng.random(count) ** 1.3) * np.array([-side, 1 - side])
    ranks = np.searchsorted(ordered, centres) + lengths * len(ordered)
    by_rank = ordered[np.clip(ranks, 0, len(ordered) - 1).astype(int)]
    by_value = centres + lengths * (ordered[-1] - ordered[0])
    opened = np.where([side < 0.5, side >= 0.5], [[-np.inf], [np.inf]], centres)
    single = np.array([centres, centres]) if column.step else by_rank
    low, high = np.choose(style, [by_rank, by_value, opened, single])
    low = np.where(gaps, np.inf, np.minimum(low, centres))
    high = np.where(gaps, -np.inf, np.maximum(high, centres))
    return replace(Ranges.covering(column, box, low, high), missing=gaps)


def _choices(column: Column, box: Ints, centres: Floats, rng: np.random.Generator) -> Clauses:
    """Mostly one label; else a few, or all but one."""
    gaps, style = np.isnan(centres), rng.random(len(box))
    own, levels = np.flatnonzero(~gaps), len(column.levels)
    more = np.repeat(np.flatnonzero(~gaps & (style < 0.12)), min(levels // 3, 3))
    codes = np.r_[centres[own].astype(int), rng.integers(max(levels, 1), size=len(more))]
    pairs = np.unique(np.array([np.r_[own, more], codes]), axis=1)
    sets = LevelSets.of(len(box), levels, pairs[0], pairs[1])
    return Choices(box, sets.flipped(~gaps & (style > 0.95) & (levels > 1)), gaps)


def _only(boxes: Boxes, kept: Bools) -> Boxes:
    """With just the clauses that the (boxes, columns) matrix keeps."""
    lines = {p: np.flatnonzero(kept[own.box, p]) for p, own in boxes.clauses.items()}
    clauses = {p: own.take(lines[p], own.box[lines[p]]) for p, own in boxes.clauses.items()}
    return Boxes(boxes.count, {p: own for p, own in clauses.items() if len(own.box)})
