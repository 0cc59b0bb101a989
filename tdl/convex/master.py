"""The master problem: every weight and row, with bands as penalties, and its verified points.

A band costs its price times its breach. That penalty is exact once the price passes the band's
multiplier (Nocedal & Wright, Numerical Optimization, section 17.2).
"""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.convex.algebra import dense, flushed, stack
from tdl.convex.problem import Band, Likelihood, Loss, Matrix, Problem, Quadratic
from tdl.convex.subproblem import Assessment, Intervals, PrimalDual, Subproblem
from tdl.errors import SolverError
from tdl.model.normal import worth_compiling
from tdl.progress import announce
from tdl.threads import blocks, in_parallel

OPTIMAL_GAP = 1e-6
BAND_TOLERANCE = 1e-8
CACHE_ENTRIES = 60_000_000
# Blocks of this size stay in the processor's cache while they are computed.
BLOCK_ENTRIES = 100_000
# The first price of breaking a band, as a multiple of the slope of the rest of the objective.
PENALTY = 30.0


class CachedQuadratic:
    """Q (n, n), with the columns of the weights that still move kept in a cache of bounded size."""

    def __init__(self, quadratic: Quadratic, size: int) -> None:
        self._quadratic = quadratic
        # Row `_slots[j]` of the cache is column j of Q. A column that is not there has -1.
        self._cache = np.empty((min(size, CACHE_ENTRIES // size), size))
        self._slots = np.full(size, -1)
        self._weights: Floats = np.zeros(size)
        self._product: Floats = np.zeros(size)

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Q[rows, columns], as a new array."""
        return self._filled(np.empty((len(rows), len(columns))), rows, columns, upper=False)

    def upper(self, columns: Ints, precision: type) -> Floats:
        """A new array whose upper triangle is that of Q[columns, columns]."""
        return self._filled(np.zeros((len(columns),) * 2, precision), columns, columns, upper=True)

    def _filled(self, block: Floats, rows: Ints, columns: Ints, upper: bool) -> Floats:
        slots = self._slots[rows]
        if worth_compiling(block.size):
            from tdl.convex import loops

            loops.gather(self._cache, slots, columns, upper, block)
        else:
            block[slots >= 0] = self._cache[np.ix_(slots[slots >= 0], columns)]
        missing = np.flatnonzero(slots < 0)

        def fill(part: slice) -> None:
            own, first = missing[part], missing[part.start] * upper
            block[own, first:] = self._quadratic.block(columns[first:], rows[own]).T

        in_parallel(fill, blocks(len(missing), BLOCK_ENTRIES // len(columns)))
        return block

    def square(self, columns: Ints) -> Floats:
        """Q[columns, columns], without negligible entries."""
        return flushed(self.block(columns, columns))

    def nearest(self, columns: Ints, others: Ints) -> tuple[Ints, Floats]:
        """For each of `columns`, the position among `others` of the most similar one, and their
        entry of Q as a share of a usual diagonal one."""
        positions, entries = [], []
        for part in blocks(len(columns), 40 * BLOCK_ENTRIES // len(others)):
            block = self.block(others, columns[part])
            positions.append(block.argmax(axis=0))
            entries.append(block.max(axis=0))
        usual = self.block(others[:8], others[:8]).diagonal().mean()
        return np.concatenate(positions), np.concatenate(entries) / (usual or 1.0)

    def times(self, weights: Floats) -> Floats:
        """Q @ weights, at a cost that follows the number of weights changed since the last call."""
        change, slots = weights - self._weights, self._slots
        moved = np.flatnonzero(change)
        if not len(moved):
            return self._product
        held, missing = moved[slots[moved] >= 0], moved[slots[moved] < 0]
        amounts = np.zeros(slots[held].max(initial=-1) + 1)
        amounts[slots[held]] = change[held]
        product = self._product + amounts @ self._cache[: len(amounts)]

        slots[(weights == 0) | (change == 0)] = -1
        vacant = np.ones(len(self._cache), dtype=bool)
        vacant[slots[slots >= 0]] = False
        places = np.flatnonzero(vacant)[: len(missing)]

        def compute(part: slice) -> Floats:
            block = self._quadratic.block(None, missing[part]).T
            self._cache[places[part]] = block[: len(places[part])]
            return np.asarray(change[missing[part]] @ block)

        parts = blocks(len(missing), max(4, BLOCK_ENTRIES // len(weights)))
        for batch in blocks(len(parts), 64):
            if len(missing) > len(self._cache):
                announce("computing the norm", batch.start / len(parts))
            product += sum(in_parallel(compute, parts[batch]))
        slots[missing[: len(places)]] = places
        self._weights, self._product = weights, product
        return product


@dataclass(frozen=True, eq=False)
class Master:
    """The problem in all n weights. `terms` has its r rows, and its Q is held in `quadratic`.

    `banded` (r,) marks the rows of bands. A gap is relative to the objective, `constant` included,
    or to `floor` if that is larger. `bound` is known to be at or below the optimum.
    """

    terms: Subproblem
    quadratic: CachedQuadratic | None
    banded: Bools
    constant: float
    floor: float
    bound: float

    def product(self, weights: Floats) -> Floats:
        """Q @ weights."""
        return self.quadratic.times(weights) if self.quadratic else np.zeros(len(weights))

    def with_intervals(self, intervals: Intervals) -> "Master":
        """The same rows at other prices."""
        return replace(self, terms=replace(self.terms, intervals=intervals))

    def stiffened(self, factor: float) -> "Master":
        """The same problem with the price of breaking a band multiplied by `factor`."""
        intervals = self.terms.intervals
        scale = intervals.scale * np.where(self.banded, factor, 1.0)
        return self.with_intervals(replace(intervals, scale=scale))


def assemble(problem: Problem) -> Master:
    """Stack the rows of `problem`, bands last, and choose its scales."""
    size = len(problem.start)
    start = np.asarray(problem.start, dtype=float)
    cap = np.full(size, np.inf) if problem.cap is None else np.asarray(problem.cap, dtype=float)
    losses = [_distinct_rows(loss) for loss in problem.losses]
    quadratic = CachedQuadratic(problem.quadratic, size) if problem.quadratic else None
    likelihood = _weighted_rows(problem.likelihood) if problem.likelihood else None

    absolute, squared = (sum(x.scale.sum() for x in losses if x.power == p) for p in (1, 2))
    logarithmic = likelihood.scale.sum() if likelihood else 0.0
    sample = np.arange(0, size, 1 + size // 32)
    norm = float(np.abs(quadratic.square(sample)).mean()) if quadratic else 0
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
    return Master(
        terms, quadratic, np.arange(len(low)) >= loss_rows, problem.constant, floor, bound
    )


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


@dataclass(frozen=True, eq=False)
class Iterate:
    """A verified point of the master problem, with the working set, `columns` (k,), that gave it.

    `objective` leaves out the `penalty` for breaking bands, `violation` is the largest breach,
    and `gap` is relative. `bound` is below the objective of all weights that meet the bands.
    It is `tidy` unless some weights that look idle could not be rounded to zero.
    """

    answer: PrimalDual
    columns: Ints
    objective: float
    penalty: float
    bound: float
    violation: float
    gap: float
    tidy: bool = True

    @property
    def optimal(self) -> bool:
        """Whether it meets the bands, with a gap that is small enough."""
        return self.violation <= BAND_TOLERANCE and self.gap <= OPTIMAL_GAP


def verify(
    master: Master, answer: PrimalDual, columns: Ints, values: Floats | None = None
) -> tuple[Iterate, Assessment]:
    """Judge `answer` on the master problem. `values` (r,) is matrix @ w, if that is at hand.

    The gap is (objective + |multipliers| @ breaches - bound) / max(|objective|, floor).
    """
    intervals, banded = master.terms.intervals, master.banded
    assessment = master.terms.assess(answer, master.product(answer.weights), values)
    values = assessment.values[banded]
    breaches = np.abs(intervals[banded].excess(values))
    penalty = float((intervals.scale[banded] * breaches).sum())
    objective = assessment.objective - penalty + master.constant
    bound = max(assessment.bound + master.constant, master.bound)
    # A breach within rounding still buys a little objective, which is charged back at its price.
    charged = objective + float(np.abs(answer.multipliers[banded]) @ breaches)
    gap = max(charged - bound, 0.0) / max(abs(objective), master.floor)
    violation = float((breaches / np.maximum(1.0, np.abs(values))).max(initial=0.0))
    gap = gap if np.isfinite(gap) else np.inf
    return Iterate(answer, columns, objective, penalty, bound, violation, gap), assessment


def announce_gap(current: Iterate) -> None:
    """Announce progress, as the share of the gap's digits that are won."""
    announce("solving", min(1.0, np.log(np.clip(current.gap, 1e-9, 1)) / np.log(OPTIMAL_GAP)))
