"""The rows in each of a batch of boxes, and the sum of a column over them, in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events.functions import summed
from tdl.model import normal
from tdl.model.clauses import MISSING, Clauses
from tdl.threads import blocks


def holding(count: int, clauses: Mapping[int, Clauses], values: Floats) -> Bools:
    """Shape (boxes, rows): which rows each box holds."""
    inside = np.ones((count, len(values)), bool)
    for position, column in clauses.items():
        inside[column.box] &= column.holds(values[:, position])
    return inside


@dataclass(frozen=True, eq=False)
class Sums:
    """Box i sums the column at `positions[i]`, less that column's origin; or for -1, none.

    Example:
        >>> sums = Sums({}, np.array([-1, 0]), {0: 1.0})
        >>> sums.totals(np.array([[2.0], [np.nan], [5.0]]), None).tolist()
        [3.0, 3.0, 0.0, 5.0]
    """

    clauses: Mapping[int, Clauses]
    positions: Ints
    origins: Mapping[int, float]

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        """Each box's weight of rows, and then each one's sum."""
        count = len(self.positions)
        if self.clauses and normal.worth_compiling(count * len(values) / 20):
            return self._compiled(values, weights).ravel()
        totals = np.zeros((2, count))
        for rows in blocks(len(values), 1_000_000 // max(1, count)):
            inside = holding(count, self.clauses, values[rows])
            terms = self._terms(values, weights, rows)
            totals[0] += inside.sum(axis=1) if weights is None else inside @ terms[0]
            for position, term in zip(self._summed, terms[1:], strict=True):
                totals[1, self.positions == position] += inside[self.positions == position] @ term
        return totals.ravel()

    def _compiled(self, values: Floats, weights: Floats | None) -> Floats:
        from tdl.events import counting

        (rank, layout), read, size = self._layout, list(self.clauses), counting.BLOCK_ROWS

        def count(run: slice) -> Floats:
            totals, own = np.zeros((2, len(rank))), self._terms(values, weights, run)
            for rows in blocks(run.stop - run.start, size):
                cells = np.ascontiguousarray(values[run][rows, read].T, float)
                cells[np.isnan(cells)] = MISSING
                order, terms = np.argsort(cells, axis=1), np.zeros((len(own), size))
                ordered = np.take_along_axis(cells, order, axis=1)
                terms[:, : cells.shape[1]] = own[:, rows]
                counting.box_totals(ordered, order, weights is not None, terms, *layout, totals)
            return totals

        return summed(count, len(values), 4 * size)[:, rank]

    def _terms(self, values: Floats, weights: Floats | None, rows: slice) -> Floats:
        """The rows' weights, and then those times each summed column."""
        terms = np.ones((1 + len(self._summed), len(values[rows])))
        terms[1:] = (values[rows, self._summed] - [self.origins[p] for p in self._summed]).T
        terms[np.isnan(terms)] = 0
        return terms if weights is None else terms * weights[rows]

    @cached_property
    def _summed(self) -> list[int]:
        return sorted(self.origins)

    @cached_property
    def _layout(self) -> tuple[Ints, tuple[Ints, Floats, Ints, Ints, Ints, Ints]]:
        """Each box's place in the order of counting, and the arrays of `counting.box_totals`.

        Boxes of one shape are counted together: they branch alike, and read the same sets.
        They go in order of one of their edges, whose sets are then in the cache.
        """
        count, terms = len(self.positions), np.searchsorted([-1, *self._summed], self.positions)
        shapes, near = np.zeros((2, count)), np.zeros(count, int)
        edges, clause_of, index_of = [], [], []
        clause_count = edge_count = 0
        for number, column in enumerate(self.clauses.values()):
            clause, edge = column.edges()
            shapes[0, column.box] += np.bincount(clause, minlength=len(column.box)) * 0.3**number
            shapes[1, column.box] += 0.5**number
            distinct, index = np.unique(edge, return_inverse=True)
            near[column.box[clause[::-1]]] = index[::-1]
            edges.append(distinct)
            clause_of.append(clause + clause_count)
            index_of.append(index + edge_count)
            clause_count += len(column.box)
            edge_count += len(distinct)
        rank = np.argsort(np.lexsort((near, *shapes, terms)))
        owners = rank[np.concatenate([column.box for column in self.clauses.values()])]
        box_clauses, order = grouped(owners, count)
        clause_edges, order = grouped(np.argsort(order)[np.concatenate(clause_of)], clause_count)
        column_edges = np.cumsum([0, *map(len, edges)])
        index = np.concatenate(index_of)[order].astype(np.uint32)
        term_boxes = grouped(terms, 1 + len(self._summed))[0].astype(int)
        return rank, (
            term_boxes,
            np.concatenate(edges),
            column_edges,
            box_clauses,
            clause_edges,
            index,
        )


def grouped(owners: Ints, count: int) -> tuple[Ints, Ints]:
    """Where each owner's items start once sorted by owner, and the order that sorts them."""
    starts = np.r_[0, np.cumsum(np.bincount(owners, minlength=count))].astype(np.uint32)
    return starts, np.argsort(owners, kind="stable")
