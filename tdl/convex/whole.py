"""A problem in the form that the loop works on: rows stacked, and bands priced as penalties."""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.convex.algebra import dense, stack
from tdl.convex.intervals import Intervals
from tdl.convex.kernel import Kernel
from tdl.convex.problem import Band, Likelihood, Loss, Matrix, Problem
from tdl.convex.subproblem import PrimalDual, Subproblem
from tdl.errors import SolverError

# The first price of breaking a band, as a multiple of the slope of the rest of the objective.
PENALTY = 30.0


@dataclass(frozen=True, eq=False)
class Whole:
    """`terms` has every column and row, with its Q in `kernel`; `banded` marks the band rows.

    A gap is relative to the objective, `constant` included, or to `floor` if that is larger.
    `bound` is known to be at or below the optimum.
    """

    terms: Subproblem
    kernel: Kernel | None
    banded: Bools
    constant: float
    floor: float
    bound: float

    def product(self, weights: Floats) -> Floats:
        """Q @ weights."""
        return self.kernel.times(weights) if self.kernel else np.zeros(len(weights))

    def with_intervals(self, intervals: Intervals) -> "Whole":
        """The same rows at other prices."""
        return replace(self, terms=replace(self.terms, intervals=intervals))

    def stiffened(self, factor: float) -> "Whole":
        """The same problem with the price of breaking a band multiplied by `factor`."""
        intervals = self.terms.intervals
        scale = intervals.scale * np.where(self.banded, factor, 1.0)
        return self.with_intervals(replace(intervals, scale=scale))


def assemble(problem: Problem) -> Whole:
    """Stack the rows of `problem`, bands last, and choose its scales."""
    size = len(problem.start)
    start = np.asarray(problem.start, dtype=float)
    cap = np.full(size, np.inf) if problem.cap is None else np.asarray(problem.cap, dtype=float)
    losses = [_distinct_rows(loss) for loss in problem.losses]
    kernel = Kernel(problem.quadratic, size) if problem.quadratic else None
    likelihood = _weighted_rows(problem.likelihood) if problem.likelihood else None

    absolute, squared = (sum(x.scale.sum() for x in losses if x.power == p) for p in (1, 2))
    logarithmic = likelihood.scale.sum() if likelihood else 0.0
    norm = float(np.abs(kernel.square(np.arange(0, size, 1 + size // 32))).mean()) if kernel else 0
    slope = float(absolute + 0.1 * squared + logarithmic + norm + problem.divergence) or 1.0
    floor = 1e-5 * absolute + 1e-7 * squared + 1e-2 * logarithmic + 1e-6 * norm
    floor = float(floor + 1e-3 * problem.divergence) or 1.0

    parts = [
        (x.target - x.epsilon, x.target + x.epsilon, x.scale, np.full(len(x.scale), x.power == 2))
        for x in losses
    ]
    loss_rows = sum(len(loss.scale) for loss in losses)
    for band in problem.bands:
        least, most = _extremes(band.matrix)
        reach = np.where(most - least > 1e-6, most - least, 1.0)
        parts.append((band.low, band.high, PENALTY * slope / reach, np.zeros(len(reach), bool)))
    low, high, scale, power = (
        np.concatenate([np.zeros(0), *(part[field] for part in parts)]) for field in range(4)
    )
    matrix = stack([x.matrix for x in losses] + [x.matrix for x in problem.bands], size)
    sums = [matrix @ start, scale, likelihood.matrix @ start if likelihood else start, [slope]]
    if not np.isfinite(np.concatenate(sums)).all() or np.isnan(low).any() or np.isnan(high).any():
        raise SolverError("the problem holds NaN or infinite values")
    terms = Subproblem(
        quadratic=None,
        linear=np.zeros(size),
        matrix=matrix,
        intervals=Intervals(low, high, scale, power > 0),
        likelihood=likelihood,
        divergence=problem.divergence,
        start=start,
        cap=np.where(cap >= 1.0, np.inf, cap),
        guess=PrimalDual(start, np.zeros(len(low))),
        tolerance=0.0,
    )
    # No other term is negative, which is the better bound where the optimum is a perfect fit.
    bound = -np.inf if likelihood else problem.constant
    return Whole(terms, kernel, np.arange(len(low)) >= loss_rows, problem.constant, floor, bound)


def excluded_columns(bands: tuple[Band, ...], size: int) -> Bools:
    """The weights that must be zero, because a band holds a row at its least or greatest entry.

    A total of exactly 0 or 1 does so, and would otherwise need an infinite multiplier.
    """
    excluded = np.zeros(size, dtype=bool)
    for band in bands:
        least, most = _extremes(band.matrix)
        for pinned, end in ((band.high == least, least), (band.low == most, most)):
            for row in np.flatnonzero(pinned).tolist():
                excluded |= np.abs(dense(band.matrix[row : row + 1])[0] - end[row]) > 1e-9
    return excluded


def _extremes(matrix: Matrix) -> tuple[Floats, Floats]:
    if isinstance(matrix, np.ndarray):
        return matrix.min(axis=1), matrix.max(axis=1)
    return matrix.min(axis=1).toarray().ravel(), matrix.max(axis=1).toarray().ravel()


def _distinct_rows(loss: Loss) -> Loss:
    """The same loss without rows that cost nothing, and with repeated rows merged.

    Functions drawn on a few categories repeat by the thousand, and would all meet a kink at once.
    """
    keys = loss.matrix @ np.random.default_rng(0).random(loss.matrix.shape[1]) + 1j * loss.target
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    if loss.scale.all() and len(firsts) > 0.98 * len(keys):
        return loss
    scale = np.bincount(groups, loss.scale, len(firsts))
    kept = firsts[scale != 0]
    return replace(
        loss, matrix=loss.matrix[kept], target=loss.target[kept], scale=scale[scale != 0]
    )


def _weighted_rows(likelihood: Likelihood) -> Likelihood | None:
    kept = likelihood.scale != 0
    matrix = likelihood.matrix if kept.all() else likelihood.matrix[kept]
    return Likelihood(np.asarray(matrix, float), likelihood.scale[kept]) if kept.any() else None
