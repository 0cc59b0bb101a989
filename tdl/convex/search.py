"""The working-set loop: restrict, ask the backend, verify on the whole problem, and repeat."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.backend import Backend, consult
from tdl.convex.polish import settle
from tdl.convex.restriction import FEW_ROWS, Folding, Restriction, restrict
from tdl.convex.rounds import OPTIMAL_GAP, Round, judge
from tdl.convex.subproblem import PrimalDual, safe_length
from tdl.convex.whole import Whole
from tdl.convex.working_set import check_size, is_wide, next_columns

MOST_ROUNDS = 300
# The loop ends after this many rounds in which neither the objective nor the gap improves.
PATIENCE = 4
SLOW_ROUNDS = 14
# The rows that are kept beside those that the scout found on kinks.
SPARE_ROWS = 30
# The relative gaps that are enough for a restricted problem, far from the end and at it.
LOOSEST, TIGHTEST = 1e-2, 1e-7
# Backends aim this much lower, which separates idle weights clearly from small ones.
HEADROOM = 3e-4


def search(
    whole: Whole,
    backend: Backend,
    weights: Floats,
    columns: Ints,
    multipliers: Floats | None = None,
) -> Iterator[Round]:
    """Ever better points from feasible `weights`, until the caller has enough or progress ends.

    `multipliers` come with weights that the scout found, and tell which rows sit on kinks.
    """
    terms = whole.terms
    intervals = terms.intervals
    allowed = np.flatnonzero(terms.cap > 0)
    point = PrimalDual(weights, np.zeros(len(intervals)) if multipliers is None else multipliers)
    current, _ = judge(whole, point, columns)
    tolerance, folding = LOOSEST, Folding(caution=1, unsettled=len(intervals))
    if multipliers is not None and current.gap <= 10 * OPTIMAL_GAP:
        kinks = np.count_nonzero((multipliers != 0) & (np.abs(multipliers) < intervals.scale))
        tolerance, folding = TIGHTEST, Folding(1, 0, SPARE_ROWS + 5 * int(kinks) // 4)
    lowest, narrowest, stalls = np.inf, np.inf, 0
    for count in range(1, MOST_ROUNDS):
        if whole.kernel or terms.likelihood or not (terms.divergence or is_wide(whole)):
            check_size(len(columns))
        unit = max(
            abs(current.objective), whole.floor, 1e-3 * current.penalty, 0.1 * terms.divergence
        )
        restriction = restrict(whole, point, columns, folding, unit, HEADROOM * tolerance)
        if len(columns) == len(allowed) and not restriction.approximate:
            tolerance = min(tolerance, TIGHTEST)
            restriction = restriction.tightened(HEADROOM * tolerance)
        # After the scout the first answer stands as the backend gave it, for better or worse.
        slack = np.inf if folding.rows and count == 1 else 0.01 * tolerance * unit
        answer, weights, crossings = _step(
            whole, backend, restriction, point.weights, tolerance, slack
        )
        current, assessment = judge(whole, answer, columns)
        tidy = bool(np.count_nonzero(answer.weights) <= np.count_nonzero(weights))
        yield replace(current, tidy=tidy)

        point, folding = replace(answer, weights=weights), replace(folding, unsettled=2 * crossings)
        fell = assessment.objective < lowest - 1e-9 * unit
        stalls = 0 if fell or assessment.gap < 0.8 * narrowest else stalls + 1
        lowest, narrowest = min(lowest, assessment.objective), min(narrowest, assessment.gap)
        if restriction.approximate and folding.caution * (folding.rows or 2 * FEW_ROWS) < len(
            intervals
        ):
            # More rows may sit on kinks than were kept. In the end, none is folded.
            if stalls > 1 or count % SLOW_ROUNDS == 0:
                folding, stalls = replace(folding, caution=3 * folding.caution), min(stalls, 1)
        elif stalls >= PATIENCE:
            return
        tolerance = min(tolerance / 30 if stalls else tolerance, 1e-2 * assessment.gap / unit)
        tolerance = max(tolerance, TIGHTEST / 3**stalls)
        if not tidy and not stalls and assessment.gap <= OPTIMAL_GAP * unit:
            # All that is left to do is to solve once more without the idle columns.
            columns = columns[weights[columns] > 0]
        elif not terms.divergence:
            # Dropping idle columns while the objective stands still could cycle.
            kept = columns if stalls > 1 else columns[:0]
            columns = next_columns(whole, weights, assessment.gradient, kept)


def _step(
    whole: Whole,
    backend: Backend,
    restriction: Restriction,
    weights: Floats,
    tolerance: float,
    slack: float,
) -> tuple[PrimalDual, Floats, int]:
    """One call of the backend, carried back to the whole problem.

    Returns the answer, its weights with every idle one at zero, and how many folded rows the
    backend's step took across a kink. A step is shortened if it raises the objective by `slack`.
    """
    terms, problem = whole.terms, restriction.problem
    answer, sparse = settle(problem, consult(backend, problem), tolerance)
    proposed, rounded = (restriction.weights(each, terms.cap) for each in (answer, sparse))
    slopes = terms.intervals.slopes(terms.matrix @ proposed)
    crossings = 0
    if restriction.approximate:
        crossed = slopes != terms.intervals.slopes(terms.matrix @ weights)
        crossings = int(crossed.sum() - crossed[restriction.rows].sum())
        reached = _descend(whole, weights, proposed, slack)
        if reached is not proposed:
            proposed = rounded = reached
    if terms.likelihood and sparse is not answer:
        densities = terms.likelihood.matrix @ np.column_stack([rounded, proposed])
        rounded = rounded if (2 * densities[:, 0] > densities[:, 1]).all() else proposed
    return PrimalDual(proposed, restriction.multipliers(answer, slopes)), rounded, crossings


def _descend(whole: Whole, weights: Floats, proposed: Floats, slack: float) -> Floats:
    """The first point towards `proposed`, by halving, at which the true objective is no worse."""
    here, there = whole.product(weights), whole.product(proposed)
    limit = whole.terms.objective(weights, here) + slack
    likelihood = whole.terms.likelihood
    length = safe_length(likelihood, weights, proposed) if likelihood else 1.0
    while length > 1e-6:
        trial = proposed if length == 1.0 else weights + length * (proposed - weights)
        if whole.terms.objective(trial, here + length * (there - here)) <= limit:
            return trial
        length /= 2
    return weights
