"""The core's own search for the weights and rows that are active at the optimum.

It is a semismooth Newton method that changes its working set at every step, so a step costs one
factorisation where a round of an interior-point method costs ten. Two proximal terms, which shrink
with the gap, keep it steady: one on the weights, without which nearly equal kernels swap places
for ever, and one on the multipliers, which rounds each kink into a parabola without moving the
optimum. Nothing guarantees that it converges; the loop carries on from its best point.
"""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.algebra import dense
from tdl.convex.intervals import Intervals
from tdl.convex.pivoting import Step, add_rows, bounded_step
from tdl.convex.rounds import BAND_TOLERANCE, Round, judge, report
from tdl.convex.subproblem import Assessment, PrimalDual, safe_length
from tdl.convex.whole import Whole
from tdl.convex.working_set import check_size, next_columns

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
class _Parabolas:
    """Each row's cost as a parabola at its value, and the range of slopes at its nearer kink."""

    slopes: Floats
    curvatures: Floats
    least: Floats
    most: Floats


def scout(whole: Whole, weights: Floats, columns: Ints) -> Round:
    """The best point that it reaches from feasible `weights`, with `columns` as the first set."""
    whole = whole.stiffened(SOFTENING)
    terms, intervals = whole.terms, whole.terms.intervals
    duals: Floats = np.zeros(len(intervals))
    # A dearer row has a narrower kink, so that rounding costs every row the same.
    spans = len(intervals) / (intervals.scale * np.sum(1 / intervals.scale))
    current, assessment = judge(whole, PrimalDual(weights, duals), columns)
    best, lowest, narrowest, stalls = current, np.inf, np.inf, 0
    steadiness = _Steadiness(0.1 * max(abs(current.objective), whole.floor))
    for _ in range(MOST_STEPS):
        check_size(len(columns))
        values = assessment.values
        model = _parabolas(intervals, values, duals, steadiness.width * spans)
        gradient = assessment.gradient + _pull(whole, model.slopes - current.answer.multipliers)
        step = _step(whole, weights, columns, gradient, model.curvatures, steadiness)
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
            current, assessment = judge(whole, PrimalDual(weights, multipliers), columns, reached)
            report(current)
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

            steadiness.follow(whole, current, assessment, step)
            duals = _held_back(model, duals, multipliers)
            gradient = assessment.gradient + _pull(whole, forces - multipliers)
            survival = np.count_nonzero(weights) / len(columns)
            # Near the end, weights survive because of the damping, not because they are too few.
            survival *= current.gap > 0.01
            columns = next_columns(whole, weights, gradient, columns[:0], survival)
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

    def follow(self, whole: Whole, current: Round, assessment: Assessment, step: Step) -> None:
        """After a step. `misfit` is the part of the gap that the rows' multipliers cause."""
        intervals, values = whole.terms.intervals, assessment.values
        multipliers, unit = current.answer.multipliers, max(abs(current.objective), whole.floor)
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


def _pull(whole: Whole, forces: Floats) -> Floats:
    """forces @ matrix, where most forces are often zero."""
    matrix, rows = whole.terms.matrix, np.flatnonzero(forces)
    return np.asarray(
        forces[rows] @ matrix[rows] if 4 * len(rows) < len(forces) else forces @ matrix
    )


def _step(
    whole: Whole,
    weights: Floats,
    columns: Ints,
    gradient: Floats,
    curvatures: Floats,
    steadiness: _Steadiness,
) -> Step | None:
    """A damped Newton step in `columns`, with every weight of the whole problem."""
    terms, size, own = whole.terms, len(columns), weights[columns]
    precision, rows = steadiness.precision, steadiness.sample * (size + 100)
    hessian: Floats = (
        whole.kernel.upper(columns, precision)
        if whole.kernel
        else np.zeros((size, size), precision)
    )
    # Steps add to zero, so a constant changes nothing, but it keeps slow subnormal numbers away.
    hessian += 1e-6 * hessian[0, 0]
    with np.errstate(over="ignore", invalid="ignore"):
        add_rows(hessian, dense(terms.matrix), columns, curvatures / 2, own, rows)
        if likelihood := terms.likelihood:
            bends = likelihood.scale / np.maximum(likelihood.matrix @ weights, 1e-100) ** 2
            add_rows(hessian, likelihood.matrix, columns, bends / 2, own, rows)
        hessian.flat[:: size + 1] += steadiness.damping + 1e-13 * hessian.diagonal()
        step = bounded_step(hessian, gradient[columns] / 2, own)
    if step is None:
        return None
    stepped = weights.copy()
    stepped[columns] = step.weights
    if likelihood and (length := safe_length(likelihood, weights, stepped)) < 1:
        stepped = weights + length * (stepped - weights)
    return replace(step, weights=stepped)
