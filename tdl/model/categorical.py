"""Every component's distribution over one column of categories."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model.clauses import Choices, Clauses
from tdl.schema.columns import Column


@dataclass(frozen=True, eq=False)
class Categorical:
    """`masses` has a row for each level, and a last one for missing cells if the column has gaps.

    Its columns are the components, or with `index` a palette that the components share.
    """

    column: Column
    masses: Floats
    index: Ints | None = None

    def __len__(self) -> int:
        return self.masses.shape[1] if self.index is None else len(self.index)

    def take(self, components: Ints | slice) -> "Categorical":
        if self.index is None:
            return replace(self, masses=self.masses[:, components])
        return replace(self, index=self.index[components])

    def probabilities(self, clauses: Clauses) -> Floats:
        """Shape (clauses, components)."""
        assert isinstance(clauses, Choices)
        return self._spread(clauses.states[:, : len(self.masses)].astype(float) @ self.masses)

    def densities(self, cells: Floats) -> Floats:
        """Shape (cells, components), for cells that are present."""
        codes = cells.astype(int)
        known = (codes >= 0) & (codes < len(self.column.levels))
        return self._spread(self.masses[np.where(known, codes, 0)] * known[:, None])

    def log_densities(self, cells: Floats, exact: bool = False) -> Floats:
        """The log of `densities`, which is always exact."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.densities(cells)))

    @property
    def missing(self) -> Floats | None:
        return self._spread(self.masses[-1]) if self.column.gaps else None

    def cells(self, components: Ints, uniforms: Floats) -> Floats:
        """One cell from each named component."""
        return self._drawn(self._running, self._palette(components), uniforms)

    def cells_within(
        self, components: Ints, uniforms: Floats, clauses: Clauses, which: Ints
    ) -> Floats:
        """One cell from each named component, given the clause that `which` names for it."""
        assert isinstance(clauses, Choices)
        size = self.masses.shape[1]
        pairs, own = np.unique(which * size + self._palette(components), return_inverse=True)
        masses = self.masses[:, pairs % size] * clauses.states[pairs // size, : len(self.masses)].T
        return self._drawn(np.cumsum(masses, axis=0), own, uniforms)

    @cached_property
    def _running(self) -> Floats:
        return np.cumsum(self.masses, axis=0)

    def _palette(self, components: Ints) -> Ints:
        return components if self.index is None else self.index[components]

    def _drawn(self, running: Floats, own: Ints, uniforms: Floats) -> Floats:
        """Bisects, for every cell at once, its `own` column of running sums of the masses."""
        targets = np.minimum(uniforms, 1 - 1e-15) * running[-1, own]
        codes, left = np.zeros(len(own), int), len(running)
        while half := left // 2:
            codes += half * (running[codes + (half - 1), own] <= targets)
            left -= half
        return np.where(codes < len(self.column.levels), codes, np.nan)

    def _spread(self, palette: Floats) -> Floats:
        return palette if self.index is None else palette.take(self.index, axis=-1)
