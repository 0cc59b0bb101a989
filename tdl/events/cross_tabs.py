"""Every one- and two-way table of some columns, with the means of numbers in each cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events.functions import Functions, summed
from tdl.model import normal
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.schema.columns import Column

# The cells of all the columns together, which bounds the functions at about half its square.
MOST_CELLS = 1200
# A number has a cell for each value if they are at most twice its bins. Each tail has bins that
# hold a quarter as much as the one before, down to this many rows.
_BINS, _TAIL_ROWS, _MOST_LABELS = 16, 8, 300
# A value stands out if it holds this many times as much as the median value.
_SPIKE = 20
# A group of fewer rows has no mean.
LEAST_GROUP = 3
# A model can leave this share of a far row in every group. No fit can make up for that once far
# rows multiply a column's variance by more than `_VAST`.
_LEAK, _VAST = 1e-3, 1e5
# No cell is more than so many standard units out, so that single precision can hold products.
_MOST_UNITS = 1e8


def column_cells(
    column: Column, cells: Floats, shares: Floats, most: int = _MOST_LABELS
) -> Clauses:
    """About `most` disjoint clauses or fewer: the commonest labels, or bins; and any gap."""
    present = ~np.isnan(cells)
    values, index = np.unique(cells[present], return_inverse=True)
    masses = np.bincount(index, shares[present])
    if not column.numeric:
        codes = np.sort(values[np.argsort(-masses, kind="stable")[:most]]).astype(int)
        box = np.arange(len(codes) + column.gaps)
        return Choices.listing(column, box, box[: len(codes)], codes, box == len(codes))
    if len(values) > min(2 * _BINS, most):
        bins = max(min(_BINS, most - 4), 2)
        tails = 0.25 ** np.arange(1, 1 + (most - bins) // 2) / bins
        tails = tails[tails * len(index) >= _TAIL_ROWS][:4]
        levels = np.r_[np.arange(1, bins) / bins, tails, 1 - tails] * masses.sum()
        last = np.searchsorted(np.cumsum(masses)[:-1], levels)
        # A value that stands out is a cell by itself, and no cell spans a wide empty stretch.
        heavy = np.argsort(-masses, kind="stable")[: bins // 4]
        heavy = heavy[masses[heavy] > min(_SPIKE * np.median(masses), masses.sum() / bins)]
        empty = np.flatnonzero(np.diff(values) * bins > 2 * np.ptp(values))
        ends = np.r_[last, heavy, np.maximum(heavy - 1, 0), empty, len(values) - 1]
        values = values[np.unique(ends)]
    cuts = Ranges.covering(column, np.arange(len(values[:-1])), values[:-1], values[:-1]).high
    low, high = np.r_[-np.inf, np.nextafter(cuts, np.inf)], np.r_[cuts, np.inf]
    if column.gaps:
        low, high = np.r_[low, np.inf], np.r_[high, -np.inf]
    return Ranges(np.arange(len(low)), low, high, low > high)


def cell_numbers(clauses: Clauses, cells: Floats) -> Ints:
    """The number of the clause of `column_cells` that holds each cell, or -1."""
    if isinstance(clauses, Ranges):
        found = np.searchsorted(clauses.high[~clauses.missing][:-1], cells)
        return np.where(np.isnan(cells), len(clauses.box) - 1 if clauses.missing[-1] else -1, found)
    numbers, (clause, state) = np.full(clauses.sets.levels + 2, -1), clauses.entries()
    numbers[state] = clause
    return np.asarray(numbers[np.nan_to_num(cells, nan=clauses.sets.levels).astype(int)])


def standard_units(cells: Floats, origin: float, scale: float) -> tuple[float, float]:
    """The origin and the scale, which is widened if some cells are vastly far from the rest."""
    return origin, float(np.fmax(scale, np.fmax.reduce(np.abs(cells - origin)) / _MOST_UNITS))


def group_variances(sums: Floats, origins: Floats, rows: float) -> tuple[Floats, Floats]:
    """Each group's mean, and the variance of (x - mean) times the group's indicator.

    `sums` holds the shares, and the sums of x and of its square, in standard units in which the
    column's least value is at `origins`. A group whose values hardly differ is taken to have a
    little spread all the same, and a small one some more, since its own is a poor estimate.
    What leaks from vastly far rows counts as noise, or a fit would move other rows to cancel it.
    """
    share = np.maximum(sums[0], 1e-300)
    means = sums[1] / share
    within = np.maximum(sums[2] / share - means**2, 0)
    size = np.sqrt((means - origins) ** 2 + within)
    size = np.where(size > 1e-6, np.clip(size, 1e-4, 0.5), 0.5)
    least = size**2 * (0.01 + 1 / (1 + share * rows))
    leak = _LEAK**2 * np.maximum(sums[2].max(axis=0, initial=0) - _VAST, 0)
    return means, (within + least) * np.maximum(share, 1 / rows) + leak


@dataclass(frozen=True, eq=False)
class CrossTabs(Functions):
    """Products of two *lines*, each a function of one column.

    Line 0 is the constant 1. Then come each column's `cells`, and last two lines for each of the
    `numbers`: (x - origin) / scale, which is 0 at a gap, and the indicator that x is present.
    Function f is line first[f] times line second[f]. If that is a number's value, centres[f]
    times the next line is first taken from it, so that its expectation is near 0. Such a
    function has the variance spreads[f], and its group holds the share sizes[f] of the rows.

    Example:
        >>> columns = [Column(name, "category", levels=("no", "yes")) for name in "ab"]
        >>> rows, shares = np.array([[0.0, 0], [0, 1], [1, 1], [1, 1]]), np.full(4, 0.25)
        >>> CrossTabs.of(columns, rows, shares, 4, {0: None, 1: None}).totals(rows, None).tolist()
        [2.0, 2.0, 1.0, 3.0, 1.0, 1.0, 0.0, 2.0]
    """

    cells: Mapping[int, Clauses]
    numbers: Mapping[int, tuple[float, float]]
    first: Ints
    second: Ints
    centres: Floats
    spreads: Floats
    sizes: Floats

    cost = 1e-3

    @staticmethod
    def of(
        columns: Sequence[Column],
        values: Floats,
        shares: Floats,
        rows: float,
        scales: Mapping[int, tuple[float, float] | None],
        pairs: bool = True,
    ) -> "CrossTabs":
        """For the columns in `scales`, which gives each number's origin and scale.

        `rows` is the number of observations. Without `pairs`, cells are only counted singly.
        """
        most = _MOST_LABELS
        while True:
            cells = {p: column_cells(columns[p], values[:, p], shares, most) for p in scales}
            if sum(len(own.box) for own in cells.values()) <= MOST_CELLS or most == 2:
                break
            most = max(min(most // 2, 8 * MOST_CELLS // len(scales)), 2)
        numbers = {p: standard_units(values[:, p], *own) for p, own in scales.items() if own}
        none = np.empty(0, int)
        tabs = CrossTabs(cells, numbers, none, none, *np.empty((3, 0)))
        count, owners = tabs.value_lines, tabs.owners
        first, second = np.triu_indices(count, 1)
        kept = (owners[first] != owners[second]) & (pairs | (first == 0))
        first, second = first[kept], second[kept]
        sums = tabs._moments(values, shares, squares=True)[:, count:].reshape(count, -1, 3)
        least = [(np.fmin.reduce(values[:, p]) - o) / s for p, (o, s) in numbers.items()]
        centres, spreads = group_variances(
            sums.transpose(2, 0, 1)[[1, 0, 2]], np.nan_to_num(least), rows
        )
        large = (sums[:, :, 1] * rows >= LEAST_GROUP - 0.5) & (
            owners[:count, None] != owners[count::2]
        )
        group, number = np.nonzero(large)
        return replace(
            tabs,
            first=np.r_[first, group],
            second=np.r_[second, count + 2 * number],
            centres=np.r_[np.zeros(len(first)), centres[large]],
            spreads=np.r_[np.zeros(len(first)), spreads[large]],
            sizes=np.r_[np.zeros(len(first)), sums[:, :, 1][large]],
        )

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def owners(self) -> Ints:
        """Each line's column, or -1 for the constant."""
        sizes = [1, *(len(own.box) for own in self.cells.values()), *[2] * len(self.numbers)]
        return np.repeat([-1, *self.cells, *self.numbers], sizes)

    @property
    def value_lines(self) -> int:
        """The first line that is a number's."""
        return len(self.owners) - 2 * len(self.numbers)

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        return sorted(self.cells)

    def counts(self) -> Bools:
        return self.second < self.value_lines

    def variances(self, values: Floats, shares: Floats, means: Floats) -> Floats:
        return np.where(self.counts(), np.maximum(means * (1 - means), 0), self.spreads)

    def combined(self, moments: Floats) -> Floats:
        """The functions' means, from the means of the products of lines."""
        following = np.minimum(self.second + 1, moments.shape[1] - 1)
        return np.asarray(
            moments[self.first, self.second] - self.centres * moments[self.first, following]
        )

    def evaluate(self, values: Floats) -> Floats:
        return np.array([self.totals(row[None], None) for row in values]).reshape(-1, len(self))

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        return self.combined(self._moments(values, weights))

    def _moments(self, values: Floats, weights: Floats | None, squares: bool = False) -> Floats:
        """The weighted sums of the constant or a cell, times each line that comes after it."""
        count, each = self.value_lines, 2 + squares
        compiled = normal.worth_compiling(len(values) * count * count / 100)

        def total(rows: slice) -> Floats:
            own, size = values[rows], rows.stop - rows.start
            lines, start = np.zeros((size, 1 + len(self.cells)), np.int32), 1
            for place, (position, clauses) in enumerate(self.cells.items(), start=1):
                found = cell_numbers(clauses, own[:, position])
                lines[:, place], start = (
                    np.where(found < 0, -1, start + found),
                    start + len(clauses.box),
                )
            origins, scales = np.reshape(list(self.numbers.values()), (-1, 2)).T
            scores = (own[:, list(self.numbers)] - origins) / scales
            parts = (scores, scores == scores, scores * scores)[:each]
            numbers = np.nan_to_num(np.stack(parts, axis=2)).reshape(size, each * len(origins))
            weight = np.ones(size) if weights is None else np.array(weights[rows], float)
            if compiled:
                from tdl.events import counting

                sums = np.zeros((count, count + numbers.shape[1]))
                counting.cross_totals(lines, numbers, weight, sums)
                return sums
            marks = np.zeros((size, count + 1))
            np.put_along_axis(marks, lines, 1, axis=1)
            return np.asarray((marks[:, :-1].T * weight) @ np.hstack([marks[:, :-1], numbers]))

        return summed(total, len(values), 2**15 if compiled else 2**11)
