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

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.algebra import dense, submatrix
from tdl.convex.master import BAND_TOLERANCE, Iterate, Master, announce_gap, verify
from tdl.convex.subproblem import Assessment, Intervals, PrimalDual, safe_length
from tdl.convex.working_set import check_size, next_columns
from tdl.threads import blocks

# Past this many exchanges bounds are only added, which cannot cycle.
EXCHANGES = 16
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
    terms, size, own = master.terms, len(columns), weights[columns]
    precision, rows = steadiness.precision, steadiness.sample * (size + 100)
    hessian: Floats = (
        master.quadratic.upper(columns, precision)
        if master.quadratic
        else np.zeros((size, size), precision)
    )
    # Steps add to zero, so a constant changes nothing, but it keeps slow subnormal numbers away.
    hessian += 1e-6 * hessian[0, 0]
    with np.errstate(over="ignore", invalid="ignore"):
        _add_rows(hessian, dense(terms.matrix), columns, curvatures / 2, own, rows)
        if likelihood := terms.likelihood:
            bends = likelihood.scale / np.maximum(likelihood.matrix @ weights, 1e-100) ** 2
            _add_rows(hessian, likelihood.matrix, columns, bends / 2, own, rows)
        hessian.flat[:: size + 1] += steadiness.damping + 1e-13 * hessian.diagonal()
        step = _bounded_step(hessian, gradient[columns] / 2, own)
    if step is None:
        return None
    stepped = weights.copy()
    stepped[columns] = step.weights
    if likelihood and (length := safe_length(likelihood, weights, stepped)) < 1:
        stepped = weights + length * (stepped - weights)
    return replace(step, weights=stepped)


def _routine(name: str, matrix: Floats) -> Any:
    """The BLAS or LAPACK routine for the precision of `matrix`."""
    from scipy.linalg import blas, lapack

    name = ("s" if matrix.dtype == np.float32 else "d") + name
    return getattr(blas, name, None) or getattr(lapack, name)


def _add_rows(
    hessian: Floats, matrix: Floats, columns: Ints, scale: Floats, centre: Floats, wanted: float
) -> None:
    """Add A' diag(scale) A to the upper triangle, for A = matrix[:, columns].

    Each row is first shifted to be zero at `centre`, which steps that add to zero do not notice.
    Where there are far more than `wanted` rows, a sample in proportion to `scale` stands in.
    """
    syrk = _routine("syrk", hessian)
    if np.count_nonzero(scale) > 2 * wanted:
        chances = np.minimum(scale * (wanted / scale.sum()), 1.0)
        chances = np.minimum(chances * (wanted / chances.sum()), 1.0)
        scale = scale * np.diff(np.floor(np.cumsum(chances)), prepend=0.0) / (chances + 1e-300)
    curved, centre = np.flatnonzero(scale > 0), centre.astype(hessian.dtype)
    for part in blocks(len(curved), 400):
        rows = np.array(submatrix(matrix, curved[part], columns), hessian.dtype, order="C")
        rows -= (rows @ centre)[:, None]
        rows *= np.sqrt(scale[curved[part], None]).astype(hessian.dtype)
        syrk(1.0, rows.T, 1.0, hessian.T, lower=1, overwrite_c=1)


def _bounded_step(hessian: Floats, gradient: Floats, weights: Floats) -> _Step | None:
    """About minimise d'Hd / 2 + gradient @ d, over d that adds to zero with weights + d >= 0.

    Only the upper triangle of `hessian` is read, in its own precision, and it is overwritten. Each
    bound that is met borders the system with one row, so an exchange of bounds costs only a small
    Schur complement. None means that rounding won.
    """
    from scipy.linalg.lapack import dposv

    potrf, trsm, trsv = (_routine(name, hessian) for name in ("potrf", "trsm", "trsv"))
    size, diagonal = len(weights), hessian.diagonal().copy()
    factor, failed = potrf(hessian.T, lower=True, clean=False, overwrite_a=True)
    if failed or not np.isfinite(pivot := float((factor.diagonal() ** 2 / diagonal).min())):
        return None
    descent = trsv(factor, gradient @ weights - gradient, lower=1).astype(float)
    # Row 0 of the border is the sum, and row i + 1 is the weight `met[i]`.
    border = trsv(factor, np.ones(size), lower=1).astype(float)[None]
    schur, met = border @ border.T, np.zeros(0, dtype=int)
    idle, bordered = np.zeros((2, size), dtype=bool)
    for exchange in range(3 * EXCHANGES):
        held = np.flatnonzero(idle[met])
        rows, forces = np.append(0, held + 1), np.zeros(len(border))
        wanted = (border @ descent)[rows] + np.append(0.0, weights[met[held]])
        system = schur[rows].take(rows, axis=1).T
        _, forces[rows], failed = dposv(system, wanted, lower=True, overwrite_a=True)
        point = weights + trsv(factor, descent - forces @ border, lower=1, trans=1)
        if failed or not np.isfinite(point).all():
            return None
        point[idle] = 0.0
        outside = np.flatnonzero(point < 0)
        released = met[forces[1:] > 0] if exchange < EXCHANGES else met[:0]
        if not len(outside) + len(released):
            return _Step(point / point.sum(), exchange, pivot)
        idle[released], idle[outside] = False, True
        if len(new := outside[~bordered[outside]]):
            units = np.zeros((len(new), size), hessian.dtype)
            units[np.arange(len(new)), new], bordered[new] = 1.0, True
            added = trsm(1.0, factor, units.T, lower=1, overwrite_b=1).T.astype(float, copy=False)
            border, met = np.vstack([border, added]), np.append(met, new)
            cross = added @ border.T
            schur = np.vstack([np.hstack([schur, cross[:, : len(schur)].T]), cross])
    return None
