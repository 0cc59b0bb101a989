"""The presolve: the core's own search for the weights and rows that are active at the optimum.

It is a semismooth Newton method that changes its working set at every step, so a step costs one
factorisation where a round of an interior-point method costs ten. Two proximal terms, which shrink
with the gap, keep it steady: one on the weights, without which nearly equal kernels swap places
for ever, and one on the multipliers, which rounds each kink into a parabola without moving the
optimum. Nothing guarantees that it converges; the loop carries on from its best point.

A step minimises g @ d + d'(H + damping I)d / 2 over sum(d) = 0 and w + d >= 0. Here g is the
gradient, and H = 2Q + A' diag(curvatures) A + L' diag(scale / (Lw)^2) L. The damping is Levenberg
and Marquardt's, and the rows' curvatures are those of Chan, Golub and Mulet (1999).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dposv

from tdl.arrays import Floats, Ints
from tdl.convex import loops
from tdl.convex.algebra import dense
from tdl.convex.hessian import Dense, Envelope, Sparse
from tdl.convex.master import BAND_TOLERANCE, Iterate, Master, announce_gap, verify
from tdl.convex.subproblem import Assessment, Intervals, PrimalDual, safe_length
from tdl.convex.working_set import check_size, next_columns
from tdl.threads import blocks

# Past this many exchanges bounds are only added, which cannot cycle.
EXCHANGES = 16
# Bounds join the border this many at a time, so that the later ones share more leading zeros.
BORDERED = 48
MOST_STEPS = 80
# It gives up after this many steps in which neither the objective nor the gap improves.
PATIENCE = 8
# Bands are priced at this share of the loop's price, which is far above their multipliers.
SOFTENING = 0.05
# The half-widths of a rounded kink, in the rows' units.
WIDEST, NARROWEST = 5e-3, 1e-5
# A multiplier covers at most this share of the way to its limit in a step, until it is this near.
STRIDE, ARRIVED = 0.9, 0.1
# The damping falls after a step with fewer exchanges of bounds than these, and rises after more.
EASY, HARD = 7, 14
# Single precision serves while the least pivot is above this, times the root of their number.
SINGLE_PIVOT = 1e-6


@dataclass(frozen=True, eq=False)
class _Step:
    """The new `weights`, the `exchanges` of bounds that they took, and the least `pivot` of the
    factorisation as a share of its diagonal entry."""

    weights: Floats
    exchanges: int
    pivot: float


@dataclass(frozen=True, eq=False)
class _Parabolas:
    """Each row's cost as a parabola at its value, and the range of slopes at its nearer kink."""

    slopes: Floats
    curvatures: Floats
    least: Floats
    most: Floats


def active_set_newton(master: Master, weights: Floats, columns: Ints) -> Iterate:
    """The best point that it reaches from feasible `weights`, with `columns` as the first set."""
    master = master.stiffened(SOFTENING)
    terms, intervals = master.terms, master.terms.intervals
    duals: Floats = np.zeros(len(intervals))
    # A dearer row has a narrower kink, so that rounding costs every row the same.
    spans = len(intervals) / (intervals.scale * np.sum(1 / intervals.scale))
    current, assessment = verify(master, PrimalDual(weights, duals), columns)
    best, lowest, narrowest, stalls = current, np.inf, np.inf, 0
    steadiness = _Steadiness(0.1 * max(abs(current.objective), master.floor))
    for _ in range(MOST_STEPS):
        check_size(len(columns))
        values = assessment.values
        model = _parabolas(intervals, values, duals, steadiness.width * spans)
        gradient = assessment.gradient + _transposed_product(
            master, model.slopes - current.answer.multipliers
        )
        step = _step(master, weights, columns, gradient, model.curvatures, steadiness)
        stalls += 1
        if step is None:
            steadiness.stumble()
        else:
            weights, reached = step.weights, terms.matrix @ step.weights
            forces = model.slopes + model.curvatures * (reached - values)
            multipliers = np.where(
                intervals.squared,
                intervals.slopes(reached),
                np.clip(forces, model.least, model.most),
            )
            current, assessment = verify(master, PrimalDual(weights, multipliers), columns, reached)
            announce_gap(current)
            if current.optimal:
                return current
            if current.violation > BAND_TOLERANCE and assessment.gap < 0.01 * current.penalty:
                return current
            if assessment.objective < lowest - 1e-4 * assessment.gap:
                stalls = 0
            if assessment.gap < 0.8 * narrowest:
                stalls, narrowest = 0, assessment.gap
            if assessment.objective < lowest:
                best, lowest = current, assessment.objective

            steadiness.follow(master, current, assessment, step)
            duals = _held_back(model, duals, multipliers)
            gradient = assessment.gradient + _transposed_product(master, forces - multipliers)
            survival = np.count_nonzero(weights) / len(columns)
            # Near the end, weights survive because of the damping, not because they are too few.
            survival *= current.gap > 0.01
            columns = next_columns(master, weights, gradient, columns[:0], survival)
        if stalls >= PATIENCE:
            break
    return best


class _Steadiness:
    """The `damping` of the weights, the `width` of the kinks, and how the Hessian is built: in
    what `precision`, and from a `sample` of how many rows for each column."""

    def __init__(self, damping: float) -> None:
        self.damping, self.width = damping, WIDEST
        self.sample = 6
        self.precision: type = np.float32
        # The least damping, relative to the objective, and a factor that grows when that rises.
        self._least, self._caution, self._objective = 1e-3, 1.0, np.inf

    def stumble(self) -> None:
        """After a step that could not be taken."""
        self.damping *= 1.0 if self.precision is np.float32 else 30.0
        self.precision = float

    def follow(self, master: Master, current: Iterate, assessment: Assessment, step: _Step) -> None:
        """After a step. `misfit` is the part of the gap that the rows' multipliers cause."""
        intervals, values = master.terms.intervals, assessment.values
        multipliers, unit = current.answer.multipliers, max(abs(current.objective), master.floor)
        misfit = float(intervals.costs(values).sum()) + intervals.conjugate(multipliers)
        misfit -= float(multipliers @ values)
        rose, self._objective = assessment.objective > self._objective, assessment.objective
        self.sample *= 3 if rose and current.gap > 0.1 else 1
        self._caution = 3 * self._caution if rose else max(1.0, self._caution / 2)
        self._least *= 0.3 if step.exchanges < EASY else 3.0 if step.exchanges > HARD else 1.0
        self._least = min(max(self._least, 1e-7), 3e-3)
        self.damping = max(0.3 * self._caution * min(misfit, 10 * unit), self._least * unit)
        width = 8 * self._caution * misfit * np.sum(1 / intervals.scale) / max(len(values), 1) ** 2
        self.width = min(max(width, self.width / 10, NARROWEST), self._caution * self.width, WIDEST)
        if step.pivot < SINGLE_PIVOT * np.sqrt(len(current.columns)):
            self.precision = float


def _parabolas(intervals: Intervals, values: Floats, duals: Floats, widths: Floats) -> _Parabolas:
    """Newton's model of max(|offset|, width) * lean = offset, as Chan, Golub and Mulet write it.

    `lean`, in [-1, 1], is a multiplier's place in its kink's range. A row that has crossed its kink
    against its multiplier gets a curvature that draws it back, and a settled row gets none.
    """
    low, high, squared = intervals.low, intervals.high, intervals.squared
    upper = np.where(duals != 0, duals > 0, high - values < values - low)
    most = intervals.scale * ((upper | (low == high)) & np.isfinite(high))
    least = -intervals.scale * ((~upper | (low == high)) & np.isfinite(low))
    middle, half = (most + least) / 2, (most - least) / 2
    lean = (duals - middle) / np.maximum(half, 1e-300)
    offset = np.clip(values - np.where(upper, high, low), -1e100, 1e100) + widths * lean
    distance = np.maximum(np.abs(offset), widths)
    curvatures = half * (1 - lean * np.sign(offset) * (distance > widths)) / distance
    return _Parabolas(
        np.where(squared, intervals.slopes(values), middle + half * (offset / distance)),
        np.where(squared, intervals.curvatures(values), curvatures),
        least,
        most,
    )


def _held_back(model: _Parabolas, duals: Floats, multipliers: Floats) -> Floats:
    """The next multipliers for the model. A row let go at once would overshoot its kink."""
    low, high = (end + (1 - STRIDE) * (duals - end) for end in (model.least, model.most))
    held = np.clip(multipliers, low, high)
    near = np.abs(held - multipliers) < ARRIVED * (model.most - model.least) / 2
    return np.where(near, multipliers, held)


def _transposed_product(master: Master, forces: Floats) -> Floats:
    """forces @ matrix, where most forces are often zero."""
    matrix, rows = master.terms.matrix, np.flatnonzero(forces)
    return np.asarray(
        forces[rows] @ matrix[rows] if 4 * len(rows) < len(forces) else forces @ matrix
    )


def _step(
    master: Master,
    weights: Floats,
    columns: Ints,
    gradient: Floats,
    curvatures: Floats,
    steadiness: _Steadiness,
) -> _Step | None:
    """A damped Newton step in `columns`, with every weight of the master problem."""
    # The weights that may meet their bound go last, where bordering with them is cheapest.
    columns = columns[np.argsort(-weights[columns], kind="stable")]
    terms, size, own = master.terms, len(columns), weights[columns]
    precision, wanted = steadiness.precision, steadiness.sample * (size + 100)
    upper: Floats = (
        master.quadratic.upper(columns, precision)
        if master.quadratic
        else np.zeros((size, size), precision)
    )
    upper.flat[:: size + 1] += steadiness.damping
    with np.errstate(over="ignore", invalid="ignore"):
        curved = [(dense(terms.matrix), _sampled(curvatures / 2, wanted))]
        if likelihood := terms.likelihood:
            bends = likelihood.scale / np.maximum(likelihood.matrix @ weights, 1e-100) ** 2
            curved.append((likelihood.matrix, _sampled(bends / 2, wanted)))
        rows = (block for pair in curved for block in _rows(*pair, columns, own, precision))
        count = sum(int(np.count_nonzero(scale)) for _, scale in curved)
        envelope = Envelope.of(upper, steadiness.damping, count)
        factor = Sparse.of(envelope, rows) if envelope else Dense.of(upper, rows)
        step = _bounded_step(factor, gradient[columns] / 2, own) if factor else None
    if step is None:
        return None
    stepped = weights.copy()
    stepped[columns] = step.weights
    if likelihood and (length := safe_length(likelihood, weights, stepped)) < 1:
        stepped = weights + length * (stepped - weights)
    return replace(step, weights=stepped)


def _sampled(scale: Floats, wanted: float) -> Floats:
    """The rows' scales; or if those are far over `wanted`, a sample in proportion to them."""
    if np.count_nonzero(scale) <= 2 * wanted:
        return scale
    chances = np.minimum(scale * (wanted / scale.sum()), 1.0)
    chances = np.minimum(chances * (wanted / chances.sum()), 1.0)
    drawn: Floats = np.diff(np.floor(np.cumsum(chances)), prepend=0.0)
    return np.asarray(scale * drawn / (chances + 1e-300))


def _rows(
    matrix: Floats, scale: Floats, columns: Ints, centre: Floats, precision: type
) -> Iterator[Floats]:
    """Blocks of the rows of sqrt(scale) matrix[:, columns] that are not zero.

    Each is first shifted to be zero at `centre`, which steps that add to zero do not notice.
    """
    curved = np.flatnonzero(scale > 0)
    for part in blocks(len(curved), 400):
        rows: Floats = np.empty((len(curved[part]), len(columns)), precision)
        loops.centred_rows(
            matrix, curved[part], columns, centre, np.sqrt(scale[curved[part]]), rows
        )
        yield rows


def _bounded_step(factor: Dense | Sparse, gradient: Floats, weights: Floats) -> _Step | None:
    """About minimise d'Hd / 2 + gradient @ d, over d that adds to zero with weights + d >= 0.

    Each bound that is met borders the system with one row, so an exchange of bounds costs only a
    small Schur complement. None means that rounding won.
    """
    size = len(weights)
    # Row 0 of the border is the sum, and row i + 1 is the weight `met[i]`.
    border, schur = np.empty((size + 1, size)), np.empty((size + 1, size + 1))
    descent, border[0] = factor.solve(np.array([gradient @ weights - gradient, np.ones(size)]))
    schur[0, 0], met = border[0] @ border[0], np.zeros(0, dtype=int)
    wanted = np.array([border[0] @ descent])
    idle, bordered = np.zeros((2, size), dtype=bool)
    for exchange in range(3 * EXCHANGES):
        rows, forces = np.flatnonzero(np.append(True, idle[met])), np.zeros(count := len(wanted))
        system = schur[rows, :count].take(rows, axis=1).T
        _, forces[rows], failed = dposv(system, wanted[rows], lower=False, overwrite_a=True)
        point = weights + factor.solve_transposed(descent - forces @ border[:count])
        if failed or not np.isfinite(point).all():
            return None
        point[idle] = 0.0
        outside = np.flatnonzero(point < 0)
        released = met[forces[1:] > 0] if exchange < EXCHANGES else met[:0]
        if not len(outside) + len(released):
            return _Step(point / point.sum(), exchange, factor.pivot)
        idle[released], idle[outside] = False, True
        unmet = outside[~bordered[outside]]
        for new in (unmet[part] for part in blocks(len(unmet), BORDERED)):
            units, added = np.zeros((len(new), size)), slice(len(wanted), len(wanted) + len(new))
            units[np.arange(len(new)), new], bordered[new] = 1.0, True
            border[added], met = factor.solve(units), np.append(met, new)
            first = int(border[added].any(axis=0).argmax())
            schur[added, : added.stop] = border[added, first:] @ border[: added.stop, first:].T
            wanted = np.append(wanted, border[added] @ descent + weights[new])
    return None
