"""The cells of low-order contingency tables: Example 4 of Shawe-Taylor & Dolia."""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdl.api import (
    MOST_FUNCTIONS,
    Boxes,
    Choices,
    Clauses,
    ColumnName,
    DrawnTouchstone,
    Floats,
    Functions,
    Ints,
    Ranges,
    SpecError,
    Table,
    bernstein_margin,
    locate,
    option,
)
from tdl_touchstones import choosing


@dataclass(frozen=True)
class Marginals(DrawnTouchstone):
    """The joint values of a few columns: categories by value, numbers by bins."""

    name: ClassVar[str] = "marginals"
    aliases: ClassVar[tuple[str, ...]] = ("projections",)
    order: range = option(range(1, 4), doc="How many columns a marginal has.", least=1)
    over: tuple[tuple[ColumnName, ...], ...] | None = option(
        None, doc="The sets of columns, in place of `order`."
    )
    bins: int = option(
        10, doc="Bins of equal mass for a number with more values.", least=2, most=1000
    )

    def __post_init__(self) -> None:
        if self.over is not None and not (self.over and all(self.over)):
            raise ValueError("`over` needs at least one set of columns, and no empty set")

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Boxes:
        cells = self._cells(table)
        if self.over is None:
            positions = np.array([*cells, -1])
            sizes = choosing.sizes(self.order, len(cells), "order")
            sets = positions[choosing.column_sets(len(cells), sizes, count, rng)]
        else:
            sets = _padded(self._named(table))[rng.integers(len(self.over), size=count)]
        choices = np.array(
            [len(cells[p].box) if p in cells else 1 for p in range(len(table.columns))]
        )
        return _boxes(cells, sets, rng.integers(choices[sets]))

    def every(self, table: Table) -> Boxes:
        cells = self._cells(table)
        sizes = () if self.over else choosing.sizes(self.order, len(cells), "order")
        chosen = itertools.chain(
            self._named(table), *(itertools.combinations(cells, n) for n in sizes)
        )
        sets: list[tuple[int, ...]] = []
        picks: list[tuple[int, ...]] = []
        for positions in chosen:
            counts = [len(cells[position].box) for position in positions]
            if len(picks) + math.prod(counts) > MOST_FUNCTIONS:
                message = f"these marginals have more than the limit of {MOST_FUNCTIONS:,} cells"
                raise SpecError(message, hint="give `count` a number, or lower `order`")
            picks += itertools.product(*map(range, counts))
            sets += [positions] * math.prod(counts)
        return _boxes(cells, _padded(sets), _padded(picks))

    def deviation(
        self, table: Table, functions: Functions, targets: Floats, risk: float
    ) -> float | None:
        """Cells have edges at quantiles of these very rows, so a few anchors do not shape them.

        A union bound covers every partition into N cells with edges or labels at rows. The mean of
        1 / N over the class is the mean share of a cell, which the fresh functions bound.
        """
        rows, columns = table.rows, len(table.columns)
        share = float(targets.mean()) + bernstein_margin(targets, 1.0, risk / 2)
        cost = math.log(5 * rows * columns) + (columns * math.log(2) - math.log(risk / 2)) / 2
        return math.sqrt(2 * share * cost / rows) + 2 / rows

    def _named(self, table: Table) -> list[tuple[int, ...]]:
        return [tuple(sorted(set(locate(table, names)))) for names in self.over or ()]

    def _cells(self, table: Table) -> dict[int, Clauses]:
        """Each column's cells, one clause apiece; a missing value is a cell too."""
        positions = sorted({p for own in self._named(table) for p in own}) or self.positions(table)
        return {position: self._column_cells(table, position) for position in positions}

    def _column_cells(self, table: Table, position: int) -> Clauses:
        column = table.columns[position]
        if not column.numeric:
            box, codes = np.arange(column.state_count), np.arange(len(column.levels))
            return Choices.listing(column, box, codes, codes, box == len(codes))
        present = ~np.isnan(table.values[:, position])
        cells, shares = table.values[present, position], table.shares[present]
        tops = np.unique(cells)
        if len(tops) > self.bins:
            levels = np.arange(1, self.bins + 1) / self.bins
            tops = np.unique(np.quantile(cells, levels, weights=shares, method="inverted_cdf"))
        cuts = Ranges.covering(column, np.arange(len(tops) - 1), tops[:-1], tops[:-1]).high
        low = np.r_[-np.inf, np.nextafter(cuts, np.inf), [np.inf] * column.gaps]
        high = np.r_[cuts, np.inf, [-np.inf] * column.gaps]
        return Ranges(np.arange(len(low)), low, high, low > high)


def _padded(rows: list[tuple[int, ...]]) -> Ints:
    return np.array(list(itertools.zip_longest(*rows, fillvalue=-1))).T


def _boxes(cells: dict[int, Clauses], sets: Ints, picks: Ints) -> Boxes:
    """Box b takes cell picks[b, i] of column sets[b, i]."""
    clauses = {}
    for position, own in cells.items():
        box, place = np.nonzero(sets == position)
        if len(box):
            clauses[position] = own.take(picks[box, place], box)
    binned = sum(isinstance(own, Ranges) for own in cells.values())
    return Boxes(len(sets), clauses, anchors=2 * min(binned, sets.shape[1]))
