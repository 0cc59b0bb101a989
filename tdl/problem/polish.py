"""From a backend's approximate answer to a feasible one whose idle weights are exactly zero."""

from dataclasses import replace

import numpy as np

from tdl.arrays import Floats
from tdl.problem.algebra import dense, gram, submatrix
from tdl.problem.restricted import Answer, Assessment, Restricted, reduced_costs
from tdl.problem.simplex import repair

NEWTON_STEPS = 8
LARGEST_SYSTEM = 3000
# Keeps the Newton system regular when kernels nearly coincide or rows are redundant.
DAMPING = 1e-11


def settle(problem: Restricted, answer: Answer) -> tuple[Answer, float]:
    """The answer made feasible, rounded to its bounds and polished if need be, and its gap."""
    answer = Answer(
        repair(answer.weights, problem.cap),
        np.clip(answer.multipliers, *problem.intervals.slope_range()),
    )
    assessment = problem.assess(answer)
    best, gap = _rounded(problem, answer, assessment)
    # Polishing mends the last digits. An answer that is simply wrong is the backend's failure.
    if 10 * problem.tolerance < gap and assessment.gap < 1.0:
        for _ in range(NEWTON_STEPS):
            stepped = _newton_step(problem, answer, assessment)
            if stepped is None:
                break
            answer = replace(stepped, weights=repair(stepped.weights, problem.cap))
            assessment = problem.assess(answer)
            if assessment.gap < gap:
                best, gap = answer, assessment.gap
            if gap <= problem.tolerance or not assessment.gap < 1e3:
                break
            answer = replace(stepped, weights=np.clip(stepped.weights, 0.0, problem.cap))
            assessment = problem.assess(answer)
    return best, gap


def _pull(problem: Restricted, weights: Floats, gradient: Floats) -> Floats:
    """The reduced costs in units of weight: a weight below its pull belongs at zero."""
    if problem.divergence:
        return np.zeros(len(weights))
    return reduced_costs(gradient, weights, problem.cap) / len(weights)


def _rounded(problem: Restricted, answer: Answer, assessment: Assessment) -> tuple[Answer, float]:
    """The boldest rounding of weights to their bounds that costs next to nothing, and its gap."""
    weights, cap = answer.weights, problem.cap
    pull = _pull(problem, weights, assessment.gradient)
    for boldness in (1.0, 1e-2, 1e-4) if pull.any() else ():
        rounded = np.where(cap - weights < -boldness * pull, cap, weights)
        rounded[weights < boldness * pull] = 0.0
        trial = replace(answer, weights=repair(rounded, cap))
        gap = problem.assess(trial).gap
        if gap <= max(10 * problem.tolerance, 2 * assessment.gap):
            return trial, gap
    return answer, assessment.gap


def _newton_step(problem: Restricted, answer: Answer, assessment: Assessment) -> Answer | None:
    """Guess which bounds and kinks are active, and solve the optimality conditions for them."""
    weights, intervals, values = answer.weights, problem.intervals, assessment.values
    pulled = weights - _pull(problem, weights, assessment.gradient)
    moving = (pulled > 0) & (pulled < problem.cap)
    free = np.flatnonzero(moving)
    settled = np.where(moving, weights, np.where(pulled <= 0, 0.0, problem.cap))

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

    current = problem.assess(Answer(settled, multipliers))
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
    multipliers[rows] += step[len(free) : -1]
    return Answer(settled, multipliers) if np.isfinite(step).all() and settled.max() > 0 else None
