"""A divergence with rows and nothing else, solved in its dual, which has one variable a row.

For multipliers m the best weights are the start tilted by exp(-m @ matrix / divergence). The dual
is smooth but for a kink where a multiplier is zero, so each step stays on one side of those kinks.
The Hessian, the covariance of the rows, costs far more than a gradient when the weights are many;
it is then estimated from a sample of the columns, which grows when progress slows, and is kept
current by BFGS updates. Without caps, and for the divergence t, the function minimised is

    intervals.conjugate(m) + t log(sum(start * exp(-(linear + m @ matrix) / t)))
"""

from dataclasses import dataclass

import numpy as np

from tdl.api import Bools, Floats, PrimalDual, Subproblem, gram, tilt
from tdl_backends.cholesky import factorise

MOST_STEPS = 400
CHEAP_HESSIAN = 2_000_000
SAMPLE_PER_ROW = 25


@dataclass(frozen=True, eq=False)
class _Point:
    """Multipliers, the weights that they give, matrix @ weights, and minus the dual objective."""

    multipliers: Floats
    weights: Floats
    values: Floats
    cost: float


def dual_newton(problem: Subproblem) -> PrimalDual:
    """Projected Newton steps, damped as Levenberg and Marquardt do, so rows may be redundant."""
    intervals = problem.intervals
    least, most = intervals.slope_range()
    compliance, kinked = intervals.compliance(), intervals.low < intervals.high
    point = _evaluate(problem, np.zeros(len(intervals)))
    cheap = problem.matrix.shape[0] * problem.matrix.shape[1] < CHEAP_HESSIAN
    sample = len(point.weights) if cheap else max(SAMPLE_PER_ROW * len(intervals), 5000)
    hessian, anchor = _covariance(problem, point.weights, sample), point.weights
    sizes = hessian.diagonal() + 1e-6 * hessian.diagonal().max(initial=0.0) + 1e-12
    damping = 1e-4
    history: list[float] = []
    for _ in range(MOST_STEPS):
        multipliers, values = point.multipliers, point.values
        sides = np.sign(np.where(multipliers != 0, multipliers, intervals.excess(values)))
        ends = np.where(sides > 0, intervals.high, np.where(sides < 0, intervals.low, values))
        gradient = ends + compliance * multipliers - values
        lower = np.where(kinked & (sides >= 0), 0.0, least)
        upper = np.where(kinked & (sides <= 0), 0.0, most)
        stuck = np.where(gradient > 0, multipliers <= lower, multipliers >= upper)
        error = float(np.abs(gradient[~stuck]).max(initial=0.0))
        gap = (
            intervals.costs(values).sum() + intervals.conjugate(multipliers) - multipliers @ values
        )
        if error < (1e-14 if cheap else 1e-10) or (gap <= problem.tolerance and error < 3e-9):
            break
        history.append(error)
        slow = len(history) > 8 and error > 0.1 * history[-9]
        sample *= 4 if slow and sample < len(anchor) else 1
        if slow or np.abs(point.weights - anchor).sum() > (0.0 if cheap else 0.5):
            hessian, anchor = _covariance(problem, point.weights, sample), point.weights
            history = []

        system = hessian + np.diag(compliance + damping * sizes)
        step = _boxed_step(system, gradient, lower - multipliers, upper - multipliers, stuck)
        trial = _evaluate(problem, np.clip(multipliers + step, lower, upper))
        promised = -float(step @ (gradient + system @ step / 2))
        noise = 1e-14 * (problem.divergence + np.abs(multipliers) @ np.abs(values))
        if not (promised > 0 and point.cost - trial.cost >= 0.05 * promised - noise):
            damping = max(10 * damping, 1e-6)
            if damping > 1e12:
                break
            continue
        change, expected = values - trial.values, hessian @ step
        if not cheap and min(change @ step, expected @ step) > 0:
            pair = np.array([change, expected])
            hessian += (pair.T * [1 / (change @ step), -1 / (expected @ step)]) @ pair
        point, damping = trial, max(damping / 10, 1e-12)
    return PrimalDual(point.weights, point.multipliers)


def _evaluate(problem: Subproblem, multipliers: Floats) -> _Point:
    prices = (problem.linear + problem.matrix.T @ multipliers) / problem.divergence
    weights, minimum = tilt(prices, problem.start, problem.cap)
    cost = problem.intervals.conjugate(multipliers) - problem.divergence * minimum
    return _Point(multipliers, weights, problem.matrix @ weights, cost)


def _covariance(problem: Subproblem, weights: Floats, sample: int) -> Floats:
    """The dual's Hessian, from about `sample` columns. Weights at their caps take no part."""
    matrix, shares = problem.matrix, np.where(weights < problem.cap, weights, 0.0)
    mass = max(float(shares.sum()), 1e-300)
    variances = None
    if sample < len(shares):
        variances = (matrix**2) @ shares - (matrix @ shares) ** 2 / mass
        draws = np.diff(np.floor(np.cumsum(shares) * (sample / mass) + 0.5), prepend=0.0)
        drawn = np.flatnonzero(draws)
        matrix, shares = matrix[:, drawn], draws[drawn] * (mass / sample)
    if isinstance(matrix, np.ndarray):
        second = gram(matrix.T, shares)
    else:
        scaled = matrix.copy()
        scaled.data *= shares[scaled.indices]
        second = (scaled @ matrix.T).toarray()
    first = matrix @ shares
    covariance = second - np.outer(first, first / mass)
    rounding = 1e-13 * second.diagonal()
    if variances is not None:
        # The sample gives the correlations, shrunk by their noise so that no direction seems
        # flat by chance. It may miss a rare row, so the variances are exact.
        variances = np.maximum(variances, 0.0)
        ratios = np.sqrt(variances / np.maximum(covariance.diagonal(), variances / 4 + 1e-300))
        covariance *= np.outer(ratios, ratios) * (1 - 0.5 * np.sqrt(len(ratios) / sample))
        np.fill_diagonal(covariance, variances)
    return np.asarray((covariance + np.diag(rounding)) / problem.divergence)


def _boxed_step(
    system: Floats, gradient: Floats, lower: Floats, upper: Floats, stuck: Bools
) -> Floats:
    """Newton's step, solved again with each entry that leaves the box held at its edge."""
    step, free = np.zeros(len(gradient)), ~stuck
    for _ in range(8):
        if not free.any():
            break
        step[free] = 0.0
        part = system.copy() if free.all() else system[np.ix_(free, free)]
        step[free] = factorise(part)(-(gradient + system @ step)[free])
        outside = (step < lower) | (step > upper)
        step = np.clip(step, lower, upper)
        if not outside.any():
            break
        free &= ~outside
    return step
