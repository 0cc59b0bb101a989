"""Indicators of linear inequalities over one set of numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import wording
from tdl.events.digits import SLACK, shortest_edge
from tdl.events.functions import BUDGET, Functions, summed
from tdl.model import normal, qmc
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.projections import projections
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

# The most rows, and cells, of `defect`. Sums of many columns are nearly Gaussian, and need few.
_PAIRED, _PAIRED_CELLS = 2**16, 2**21
# From this many thresholds to a direction, searching them beats comparing with each.
_SEARCHED = 10
# With fewer points than this for each component, integrating is noisier than the approximation.
_LEAST_POINTS = 8192


@dataclass(frozen=True, eq=False)
class Halfspaces(Functions):
    """Function f is directions[f // per] . (x - origin) <= thresholds[f], on columns `positions`.

    It is false where any of those columns is missing. `oblique` says that the directions are
    drawn at random, so that no grid of steps lines up with them. With `floors`, each function
    is a slab: its projection must also be above floors[f]. `origin` has shape (positions,), and
    `directions` (directions, positions).

    Example:
        >>> sums = Halfspaces((0, 1), np.zeros(2), np.ones((1, 2)), np.array([1.0, 5.0]), per=2)
        >>> sums.evaluate(np.array([[1.0, 2.0]])).tolist()
        [[False, True]]
    """

    positions: tuple[int, ...]
    origin: Floats
    directions: Floats
    thresholds: Floats
    per: int = 1
    oblique: bool = False
    anchors: int | None = None
    floors: Floats | None = None
    bounds = (0.0, 1.0)
    indicators = True
    cost = 1 / 20

    def __post_init__(self) -> None:
        # Directions through rows are drawn in units of the columns' spreads.
        if self.anchors and len(self.positions) > 1:
            object.__setattr__(self, "standardised", len(self.positions))

    @cached_property
    def sides(self) -> tuple["Halfspaces", "Halfspaces"]:
        """For slabs: the halfspaces under the thresholds, and those under the floors."""
        assert self.floors is not None
        return replace(self, floors=None), replace(self, thresholds=self.floors, floors=None)

    def __len__(self) -> int:
        return len(self.thresholds)

    def first(self, count: int) -> "Halfspaces":
        """Just the first `count` functions."""
        floors = None if self.floors is None else self.floors[:count]
        directions, thresholds = self.directions[: -(-count // self.per)], self.thresholds[:count]
        return replace(self, directions=directions, thresholds=thresholds, floors=floors)

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        return self.positions

    def evaluate(self, values: Floats) -> Floats:
        projected = (values[:, self.positions] - self.origin) @ self.directions.T
        each = self._each(projected.T).T
        under = self.thresholds >= each
        return np.asarray(under if self.floors is None else under & (each > self.floors))

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        if self.floors is not None:
            upper, lower = (side.totals(values, weights) for side in self.sides)
            return upper - lower
        # Only a large job repays loading the loops, but once they are loaded a small one gains.
        work = len(self) * len(values)
        if not normal.worth_compiling(max(work / 50, min(work / 5, 1e6))):
            return super().totals(values, weights)
        from tdl.events import counting

        directions = np.require(self.directions, float, ["C", "W"])
        order, rungs = self._rungs
        guides = self._guides if self.per >= _SEARCHED else None

        def count(rows: slice) -> Floats:
            points = np.ascontiguousarray((values[rows, self.positions] - self.origin).T)
            whole = ~np.isnan(points).any(axis=0)
            weight = (whole if weights is None else whole * weights[rows]).astype(float)
            if guides is None:
                total = np.zeros(order.shape)
                counting.halfspace_totals(points, weight, directions, rungs[:, :-1].copy(), total)
                return total
            bins = np.zeros(rungs.shape)
            counting.halfspace_bins(points, weight, directions, rungs, *guides, bins)
            return np.cumsum(bins[:, :-1], axis=1)

        totals = np.empty(order.shape)
        np.put_along_axis(totals, order, summed(count, len(values), 8192), axis=1)
        return totals.ravel()[: len(self)]

    def closed_form(self, components: Components) -> Floats | None:
        exact = components.gaussian(self.positions)
        return self.gaussian_expectations(components) if exact else None

    def expectations(self, components: Components) -> Floats:
        costly = len(self) * len(components) * 512 > BUDGET
        near = components.flat and all(
            _finely_stepped(components.numeric(position)) for position in self.positions
        )
        if self.oblique and (costly or near):
            return self.gaussian_expectations(components)
        return super().expectations(components)

    def expectations_near(self, mixture: Mixture) -> Floats:
        """The Gaussian approximation, shifted so that it is right at the mixture's own weights."""
        if len(self) * len(mixture.weights) * _LEAST_POINTS <= BUDGET:
            return self.expectations(mixture.components)
        return self.gaussian_expectations(mixture.components) + self.defect(mixture)[:, None]

    def moments(self, components: Components) -> tuple[Floats, Floats, Floats]:
        """The projections' (directions, components) means and deviations, and P(all present)."""
        means, variances, present = projections(components, self.positions, self.directions)
        means -= (self.directions @ self.origin)[:, None]
        return means, np.sqrt(np.maximum(variances, 1e-300)), present

    def gaussian_expectations(self, components: Components) -> Floats:
        """The expectations if each component's projections were Gaussian."""
        if self.floors is not None:
            upper, lower = (side.gaussian_expectations(components) for side in self.sides)
            return upper - lower
        means, deviations, present = self.moments(components)
        matrix = np.empty((len(self), len(components)))

        def fill(part: slice) -> None:
            own = np.arange(part.start, part.stop) // self.per
            scores = (self.thresholds[part, None] - means[own]) / deviations[own]
            matrix[part] = present * normal.cdf(scores)

        in_parallel(fill, blocks(len(self), 100_000 // len(components)))
        return matrix

    def defect(self, mixture: Mixture) -> Floats:
        """An estimate of the mixture's expectations less those of its Gaussian approximation.

        For products it is a difference between two samples that share their random numbers, so it
        has little noise wherever the approximation is good.
        """
        components, positions = mixture.components, self.positions
        if components.gaussian(positions):
            return np.zeros(len(self))
        # Few components cannot follow the table closely, so a rougher estimate serves them.
        rows = min(_PAIRED, _PAIRED_CELLS // len(positions), 256 * max(*components.states, 16))

        def sampled(own: Components, seed: int = 0) -> Floats:
            sample = qmc.qmc_sample(replace(mixture, components=own), positions, rows, seed)
            return self.totals(sample, None) / rows

        if not components.flat:
            means = np.mean(in_parallel(lambda seed: sampled(components, seed), (0, 4)), axis=0)
            return np.asarray(means - self.gaussian_expectations(components) @ mixture.weights)
        factors = list(components.factors)
        for position in positions:
            factors[position] = components.numeric(position).gaussian_approximation()
        own, theirs = in_parallel(sampled, (components, Components(tuple(factors))))
        return np.asarray(own - theirs)

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        direction = self.directions[index // self.per]
        own, shift = [columns[p] for p in self.positions], float(direction @ self.origin)
        under = wording.halfspace(own, direction, float(self.thresholds[index]) + shift)
        if self.floors is None:
            return under
        return f"{under} and not {wording.halfspace(own, direction, self.floors[index] + shift)}"

    def rounded(
        self, index: int, rows: Floats, scales: Floats, columns: Sequence[Column]
    ) -> tuple[Functions, int]:
        if self.floors is not None:
            return self, index
        positions, exact = self.positions, self.directions[index // self.per]
        one = Halfspaces(positions, self.origin, exact[None], self.thresholds[[index]])
        inside, points = one.evaluate(rows)[:, 0], rows[:, positions]
        slack = SLACK * float(np.linalg.norm(exact * scales[list(positions)]))
        for digits in range(5, 15):
            direction = np.array([float(f"{c:.{digits}g}") for c in exact])
            sums = points @ direction
            edge = float(one.thresholds[0] + direction @ one.origin)
            edge = shortest_edge(sums[inside].max(initial=edge) + slack / 1000, sums, slack)
            if np.array_equal(sums <= edge, inside):
                return Halfspaces(positions, 0 * one.origin, direction[None], np.array([edge])), 0
        return one, 0

    @cached_property
    def _rungs(self) -> tuple[Ints, Floats]:
        """The order of each direction's thresholds, and them in that order, then infinity."""
        spare = len(self.directions) * self.per - len(self)
        thresholds = np.pad(self.thresholds, (0, spare), "edge").reshape(-1, self.per)
        rungs = np.pad(np.sort(thresholds, axis=1), [(0, 0), (0, 1)], constant_values=np.inf)
        return np.argsort(thresholds, axis=1), rungs

    @cached_property
    def _guides(self) -> tuple[Floats, Ints]:
        """The grids and guides of `counting.halfspace_bins`, without the outermost rungs."""
        rungs, cells = self._rungs[1], 16 * self.per
        low, length = rungs[:, 1], rungs[:, -3] - rungs[:, 1]
        scale = (cells - 2) / np.where(length > 1e-290, length, 1.0)
        # A rung counts as passed only well after its place, whichever way that place is rounded.
        passed = np.clip((rungs - low[:, None]) * scale[:, None] + 1.01, 1, cells).astype(int)
        passed += (cells + 1) * np.arange(len(rungs))[:, None]
        counts = np.bincount(passed.ravel(), minlength=len(rungs) * (cells + 1))
        guides = np.cumsum(counts.reshape(len(rungs), -1)[:, :-1], axis=1, dtype=np.uint32)
        return np.column_stack([low, scale]), guides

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
