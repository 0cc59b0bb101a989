"""Every component's distribution over one column of categories."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model.clauses import Choices, Clauses
from tdl.model.conditional import Conditional
from tdl.schema.columns import Column


@dataclass(frozen=True, eq=False)
class Categorical:
    """`masses` has a row for each level, and a last one for missing cells if the column has gaps.

    Its columns are the components, or with `index` a palette that the components share. `table`
    is the sparse form that the masses were made from, and are saved in.

    Example:
        >>> column = Column("kind", "category", levels=("a", "b"))
        >>> Categorical(column, np.array([[0.9, 0.2], [0.1, 0.8]])).densities(np.ones(1)).tolist()
        [[0.1, 0.8]]
    """

    column: Column
    masses: Floats
    index: Ints | None = None
    table: Conditional | None = None

    @staticmethod
    def of(column: Column, table: Conditional) -> "Categorical":
        """From a table whose outcomes are the levels, and then any missing cell."""
        return Categorical(column, table.dense, table=table)

    def __len__(self) -> int:
        return self.masses.shape[1] if self.index is None else len(self.index)

    def take(self, components: Ints | slice) -> "Categorical":
        """Just these components."""
        if self.table is not None:
            return Categorical.of(self.column, self.table.take(components))
        if self.index is None:
            return replace(self, masses=self.masses[:, components])
        return replace(self, index=self.index[components])

    def probabilities(self, clauses: Clauses) -> Floats:
        """Shape (clauses, components)."""
        assert isinstance(clauses, Choices)
        return self._spread(clauses.masses(self.masses, self.table))

    def expect(self, values: Floats) -> Floats:
        """Shape (functions, components), from each function's value at each row of `masses`."""
        return self.table.expect(values) if self.table else self._spread(values @ self.masses)

    def densities(self, cells: Floats) -> Floats:
        """Shape (cells, components), for cells that are present."""
        codes = cells.astype(int)
        known = (codes >= 0) & (codes < len(self.column.levels))
        shares = known / np.where(codes == len(self.column.levels) - 1, self.column.pooled or 1, 1)
        return self._spread(self.masses[np.where(known, codes, 0)] * shares[:, None])

    def log_densities(self, cells: Floats, exact: bool = False) -> Floats:
        """The log of `densities`, which is always exact."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.densities(cells)))

    @property
    def missing(self) -> Floats | None:
        """Shape (components,): the chance of a missing cell, if the column has gaps."""
        return self._spread(self.masses[-1]) if self.column.gaps else None

    def cells(self, components: Ints, uniforms: Floats) -> Floats:
        """One cell from each named component."""
        return self._cells(_drawn(self._running, self._palette(components), uniforms))

    def cells_within(
        self, components: Ints, uniforms: Floats, clauses: Clauses, which: Ints
    ) -> Floats:
        """One cell from each named component, given the clause that `which` names for it."""
        assert isinstance(clauses, Choices)
        cells, palette = np.empty(len(which)), self._palette(components)
        order, shares = np.argsort(which, kind="stable"), clauses.last_share()
        for rows in np.split(order, np.flatnonzero(np.diff(which[order])) + 1)[: len(order)]:
            clause, last = which[rows[0]], len(self.column.levels) - 1
            part = np.zeros(len(self.masses))
            part[clauses.sets.take(slice(clause, clause + 1)).members()[1]] = 1
            part[last], part[last + 1 :] = shares[clause], clauses.missing[clause]
            held, (used, own) = np.flatnonzero(part), np.unique(palette[rows], return_inverse=True)
            running = np.cumsum(self.masses[np.ix_(held, used)] * part[held, None], axis=0)
            cells[rows] = self._cells(held[_drawn(running, own, uniforms[rows])])
        return cells

    @cached_property
    def _running(self) -> Floats:
        return np.cumsum(self.masses, axis=0)

    def _palette(self, components: Ints) -> Ints:
        return components if self.index is None else self.index[components]

    def _cells(self, states: Ints) -> Floats:
        return np.where(states < len(self.column.levels), states, np.nan)

    def _spread(self, palette: Floats) -> Floats:
        return palette if self.index is None else palette.take(self.index, axis=-1)


def _drawn(running: Floats, own: Ints, uniforms: Floats) -> Ints:
    """Bisects, for every cell at once, its `own` column of running sums of the masses."""
    targets = np.minimum(uniforms, 1 - 1e-15) * running[-1, own]
    codes, left = np.zeros(len(own), int), len(running)
    while half := left // 2:
        codes += half * (running[codes + (half - 1), own] <= targets)
        left -= half
    return codes
