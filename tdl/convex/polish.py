"""From a backend's approximate answer to a feasible one whose idle weights are exactly zero.

This is solution polishing, as in OSQP (Stellato et al., 2020): guess the active set from the
weights and multipliers, and solve the optimality conditions for it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdl.arrays import Floats
from tdl.convex.algebra import dense, gram, submatrix
from tdl.convex.simplex import repair
from tdl.convex.subproblem import Assessment, PrimalDual, Subproblem, reduced_costs

NEWTON_STEPS = 6
LARGEST_SYSTEM = 3000
# Keeps the Newton system regular when kernels nearly coincide or rows are redundant.
DAMPING = 1e-11


def settle(problem: Subproblem, answer: PrimalDual, enough: float) -> tuple[PrimalDual, PrimalDual]:
    """The sparsest tidying of `answer` whose gap is `enough`, twice.

    If there is none, the pair is the most accurate tidying and the sparsest.
    """
    tried = []
    for candidate in _tidyings(problem, answer):
        gap = problem.assess(candidate).gap
        if gap <= enough:
            return candidate, candidate
        tried.append((gap, candidate))
    untouched = PrimalDual(repair(answer.weights, problem.cap), answer.multipliers)
    tried.append((problem.assess(untouched).gap, untouched))
    return min(tried, key=lambda pair: pair[0])[1], tried[0][1]


def _tidyings(problem: Subproblem, answer: PrimalDual) -> Iterator[PrimalDual]:
    """Feasible answers near `answer`: rounded to the bounds boldly, gently, and then polished."""
    cap = problem.cap
    weights = repair(answer.weights, cap)
    answer = PrimalDual(weights, np.clip(answer.multipliers, *problem.intervals.slope_range()))
    assessment = problem.assess(answer)
    thresholds = _thresholds(problem, weights, assessment)
    for boldness in (1.0, 0.01) if thresholds.any() else (0.0,):
        filled = np.where(cap - weights < -boldness * thresholds, cap, weights)
        yield replace(answer, weights=repair(filled * (weights >= boldness * thresholds), cap))
    # Polishing mends the last digits. An answer that is simply wrong is the backend's failure.
    for _ in range(NEWTON_STEPS if assessment.gap < 1.0 else 0):
        stepped = _newton_step(problem, answer, assessment)
        if stepped is None or np.abs(stepped.weights - weights).sum() > 1.0:
            return
        yield replace(stepped, weights=repair(stepped.weights, cap))
        answer, assessment = stepped, problem.assess(stepped)


def _thresholds(problem: Subproblem, weights: Floats, assessment: Assessment) -> Floats:
    """The reduced costs in units of weight: a weight below its own belongs at zero."""
    if problem.divergence:
        return np.zeros(len(weights))
    costs = reduced_costs(assessment.gradient, np.clip(weights, 0.0, problem.cap), problem.cap)
    # Among nearly equal kernels all costs are tiny, so they count against their own kind.
    typical = np.clip(np.quantile(np.abs(costs), 0.75), np.sqrt(abs(assessment.gap)) + 1e-7, 1.0)
    return np.asarray(costs / (min(typical, 1.0) * len(weights)))


def _newton_step(
    problem: Subproblem, answer: PrimalDual, assessment: Assessment
) -> PrimalDual | None:
    """Guess which bounds and kinks are active, and solve the optimality conditions for them.

    With E the active rows and the sum, on the free weights, the system is
    [H, E'; E, -compliance] [step; change of multipliers] = [-gradient; shortfall].
    """
    weights, intervals, values = answer.weights, problem.intervals, assessment.values
    shifted = weights - _thresholds(problem, weights, assessment)
    moving = (shifted > 0) & (shifted < problem.cap)
    free = np.flatnonzero(moving)
    settled = np.where(moving, weights, np.where(shifted <= 0, 0.0, problem.cap))

    # A row is at a kink when its value, pushed by its multiplier, maps back to an end.
    typical = np.minimum(intervals.scale, np.abs(answer.multipliers).max(initial=0.0) + 1e-12)
    margins = np.minimum(intervals.margin(values), 1.0)
    give = (margins.sum() / max(len(margins), 1) + 1e-4) / typical
    pushed = intervals.excess(values + give * answer.multipliers)
    held = (pushed != 0) | (intervals.low == intervals.high)
    held &= intervals.squared | (np.abs(pushed) < give * intervals.scale)
    rows = np.flatnonzero(held)
    if not 0 < len(free) <= LARGEST_SYSTEM - len(rows):
        return None
    multipliers = np.where(held, answer.multipliers, intervals.scale * np.sign(pushed))

    current = problem.assess(PrimalDual(settled, multipliers))
    gradient = current.gradient[free]
    hessian = np.zeros((len(free), len(free)))
    if problem.quadratic is not None:
        hessian += 2 * problem.quadratic[np.ix_(free, free)]
    if problem.likelihood:
        densities = np.maximum(problem.likelihood.matrix @ settled, 1e-100)
        hessian += gram(problem.likelihood.matrix[:, free], problem.likelihood.scale / densities**2)
    if problem.divergence:
        gradient += problem.divergence * np.log(settled[free] / problem.start[free])
        hessian += np.diag(problem.divergence / np.maximum(settled[free], 1e-100))
    hessian += np.diag(DAMPING * (1 + hessian.diagonal()))

    compliance = intervals.compliance()[rows]
    ends = np.where(pushed > 0, intervals.high, intervals.low)[rows]
    equations = np.vstack([dense(submatrix(problem.matrix, rows, free)), np.ones(len(free))])
    softness = np.append(compliance + DAMPING * give[rows], 0.0)
    system = np.block([[hessian, equations.T], [equations, -np.diag(softness)]])
    shortfall = ends + compliance * multipliers[rows] - current.values[rows]
    try:
        step = np.linalg.solve(
            system, np.concatenate([gradient.mean() - gradient, shortfall, [1 - settled.sum()]])
        )
    except np.linalg.LinAlgError:
        return None
    settled[free] += step[: len(free)]
    if problem.divergence:
        settled = np.maximum(settled, 0.01 * weights)
    multipliers[rows] += step[len(free) : -1]
    if problem.likelihood and not (problem.likelihood.matrix @ settled).min() > 0:
        return None
    return PrimalDual(settled, multipliers) if np.isfinite(step).all() else None
