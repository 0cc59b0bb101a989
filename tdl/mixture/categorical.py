"""Every component's distribution over one column of categories."""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.data.columns import Column
from tdl.mixture.clauses import Choices, Clauses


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
        return self._spread(clauses.states[:, : len(self.masses)] @ self.masses)

    def densities(self, cells: Floats) -> Floats:
        """Shape (cells, components), for cells that are present."""
        codes = cells.astype(int)
        known = (codes >= 0) & (codes < len(self.column.levels))
        return self._spread(self.masses[np.where(known, codes, 0)] * known[:, None])

    def log_densities(self, cells: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.densities(cells)))

    @property
    def missing(self) -> Floats | None:
        return self._spread(self.masses[-1]) if self.column.gaps else None

    def cells(self, components: Ints, uniforms: Floats, within: Clauses | None = None) -> Floats:
        """One cell from each named component, optionally given its one clause `within`."""
        masses = self.masses
        if within is not None:
            assert isinstance(within, Choices)
            masses = masses * within.states[0, : len(masses), None]
        # Laid end to end, the components' distribution functions are searched in one call.
        running = np.cumsum(masses, axis=0)
        running = running / np.where(running[-1] > 0, running[-1], 1) + np.arange(masses.shape[1])
        palette = components if self.index is None else self.index[components]
        found = np.searchsorted(running.T.ravel(), palette + np.clip(uniforms, 1e-9, 1 - 1e-9))
        codes = found - palette * len(masses)
        return np.where(codes < len(self.column.levels), codes, np.nan)

    def _spread(self, palette: Floats) -> Floats:
        return palette if self.index is None else palette.take(self.index, axis=-1)
