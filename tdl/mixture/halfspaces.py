"""Indicators of linear inequalities over one set of numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from tdl.arrays import Floats
from tdl.data.columns import Column
from tdl.mixture import clouds, normal, wording
from tdl.mixture.components import Components, Mixture
from tdl.mixture.functions import BUDGET, Functions
from tdl.mixture.numeric import Numeric
from tdl.threads import blocks, in_parallel

_PAIRED = 2**16


@dataclass(frozen=True, eq=False)
class Halfspaces(Functions):
    """Function f is directions[f // per] . (x - origin) <= thresholds[f], on columns `positions`.

    It is false where any of those columns is missing. `oblique` says that the directions are
    drawn at random, so that no grid of steps lines up with them.
    """

    positions: tuple[int, ...]
    origin: Floats
    directions: Floats
    thresholds: Floats
    per: int = 1
    oblique: bool = False
    anchors: int = 0
    bounds = (0.0, 1.0)

    def __len__(self) -> int:
        return len(self.thresholds)

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        return self.positions

    def evaluate(self, values: Floats) -> Floats:
        projected = (values[:, self.positions] - self.origin) @ self.directions.T
        return np.asarray(self.thresholds >= self._each(projected.T).T)

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        if not normal.worth_compiling(len(self) * len(values) / 50):
            return super().totals(values, weights)
        from tdl.mixture import kernels

        def count(rows: slice) -> Floats:
            points = np.ascontiguousarray((values[rows, self.positions] - self.origin).T)
            weight = np.ones(points.shape[1]) if weights is None else weights[rows].astype(float)
            total = np.zeros(len(self))
            kernels.halfspace_totals(
                points, weight, self.directions, self.thresholds, self.per, total
            )
            return total

        return np.asarray(sum(in_parallel(count, blocks(len(values), 8192)), np.zeros(len(self))))

    def closed_form(self, components: Components) -> Floats | None:
        exact = all(components.numeric(position).gaussian for position in self.positions)
        return self.of_twins(components) if exact else None

    def expectations(self, components: Components) -> Floats:
        factors = [components.numeric(position) for position in self.positions]
        costly = len(self) * len(components) * 512 > BUDGET
        if self.oblique and (costly or all(map(_finely_stepped, factors))):
            return self.of_twins(components)
        return super().expectations(components)

    def moments(self, components: Components) -> tuple[Floats, Floats, Floats]:
        """The twins' (directions, components) means and deviations, and P(all are present)."""
        factors = [components.numeric(position) for position in self.positions]
        means, variances = np.array([factor.twin for factor in factors]).swapaxes(0, 1)
        present = np.ones(len(components))
        for factor in factors:
            if factor.missing is not None:
                present = present * (1 - factor.missing)
        deviations = np.sqrt(np.maximum(self.directions**2 @ variances, 1e-300))
        return self.directions @ (means - self.origin[:, None]), deviations, present

    def of_twins(self, components: Components) -> Floats:
        """The expectations if every factor were its Gaussian twin."""
        means, deviations, present = self.moments(components)
        matrix = np.empty((len(self), len(components)))

        def fill(part: slice) -> None:
            own = np.arange(part.start, part.stop) // self.per
            matrix[part] = present * ndtr(
                (self.thresholds[part, None] - means[own]) / deviations[own]
            )

        in_parallel(fill, blocks(len(self), 200_000 // len(components)))
        return matrix

    def defect(self, mixture: Mixture) -> Floats:
        """An estimate of the mixture's expectations less its twins'.

        It is a difference between two clouds that share their random numbers, so it has little
        noise wherever the twins are good.
        """
        components = mixture.components
        if all(components.numeric(position).gaussian for position in self.positions):
            return np.zeros(len(self))
        named = np.searchsorted(np.cumsum(mixture.weights)[:-1], clouds.picks(_PAIRED, 0))
        uniforms = clouds.uniforms(len(self.positions), _PAIRED, 0)
        pair = (components, components.twins(self.positions))
        own, theirs = in_parallel(
            lambda c: self.totals(c.rows(named, uniforms, self.positions), None), pair
        )
        return np.asarray((own - theirs) / _PAIRED)

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        direction = self.directions[index // self.per]
        threshold = self.thresholds[index] + direction @ self.origin
        return wording.halfspace([columns[p] for p in self.positions], direction, float(threshold))

    def _each(self, by_direction: Floats) -> Floats:
        if self.per == 1:
            return by_direction
        return np.repeat(by_direction, self.per, axis=0)[: len(self)]


def _finely_stepped(factor: Numeric) -> bool:
    """Whether rounding to the grid is all that parts the factor from a wide Gaussian."""
    if factor.gaussian or not factor.warp.straight:
        return factor.gaussian
    slope = factor.warp.slopes(factor.warp.values[:1])
    bounded = np.isfinite([factor.column.low, factor.column.high]).any()
    return not bounded and bool((factor.widths >= slope).all())
