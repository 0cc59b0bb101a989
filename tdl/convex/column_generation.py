"""The main loop: reduce the master to a working set, ask the backend, verify, and repeat.

A weight joins the working set when its reduced cost is negative, as in Dantzig and Wolfe's column
generation. The master's duality gap says when to stop.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.backend import Backend, consult
from tdl.convex.master import OPTIMAL_GAP, Iterate, Master, verify
from tdl.convex.polish import settle
from tdl.convex.reduction import FEW_ROWS, Folding, Reduction, reduce
from tdl.convex.subproblem import PrimalDual, safe_length
from tdl.convex.working_set import check_size, is_wide, next_columns

MOST_ROUNDS = 300
# The loop ends after this many rounds in which neither the objective nor the gap improves.
PATIENCE = 4
SLOW_ROUNDS = 14
# The rows that are kept beside those that the presolve found on kinks.
SPARE_ROWS = 30
# The relative gaps that are enough for a subproblem, far from the end and at it.
LOOSEST, TIGHTEST = 1e-2, 1e-7
# Backends aim this much lower, which separates idle weights clearly from small ones.
HEADROOM = 3e-4


def generate_columns(
    master: Master,
    backend: Backend,
    weights: Floats,
    columns: Ints,
    multipliers: Floats | None = None,
) -> Iterator[Iterate]:
    """Ever better points from feasible `weights`, until the caller has enough or progress ends.

    `multipliers` come with weights that the presolve found, and tell which rows sit on kinks.
    """
    terms = master.terms
    intervals = terms.intervals
    allowed = np.flatnonzero(terms.cap > 0)
    point = PrimalDual(weights, np.zeros(len(intervals)) if multipliers is None else multipliers)
    current, _ = verify(master, point, columns)
    tolerance, folding = LOOSEST, Folding(caution=1, unsettled=len(intervals))
    if multipliers is not None and current.gap <= 10 * OPTIMAL_GAP:
        kinks = np.count_nonzero((multipliers != 0) & (np.abs(multipliers) < intervals.scale))
        tolerance, folding = TIGHTEST, Folding(1, 0, SPARE_ROWS + 5 * int(kinks) // 4)
    lowest, narrowest, stalls = np.inf, np.inf, 0
    for count in range(1, MOST_ROUNDS):
        if master.quadratic or terms.likelihood or not (terms.divergence or is_wide(master)):
            check_size(len(columns))
        unit = max(
            abs(current.objective), master.floor, 1e-3 * current.penalty, 0.1 * terms.divergence
        )
        reduction = reduce(master, point, columns, folding, unit, HEADROOM * tolerance)
        if len(columns) == len(allowed) and not reduction.approximate:
            tolerance = min(tolerance, TIGHTEST)
            reduction = reduction.tightened(HEADROOM * tolerance)
        # After the presolve the first answer stands as the backend gave it, for better or worse.
        slack = np.inf if folding.rows and count == 1 else 0.01 * tolerance * unit
        answer, weights, crossings = _step(
            master, backend, reduction, point.weights, tolerance, slack
        )
        current, assessment = verify(master, answer, columns)
        tidy = bool(np.count_nonzero(answer.weights) <= np.count_nonzero(weights))
        yield replace(current, tidy=tidy)

        point, folding = replace(answer, weights=weights), replace(folding, unsettled=2 * crossings)
        fell = assessment.objective < lowest - 1e-9 * unit
        stalls = 0 if fell or assessment.gap < 0.8 * narrowest else stalls + 1
        lowest, narrowest = min(lowest, assessment.objective), min(narrowest, assessment.gap)
        if reduction.approximate and folding.caution * (folding.rows or 2 * FEW_ROWS) < len(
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
            columns = next_columns(master, weights, assessment.gradient, kept)


def _step(
    master: Master,
    backend: Backend,
    reduction: Reduction,
    weights: Floats,
    tolerance: float,
    slack: float,
) -> tuple[PrimalDual, Floats, int]:
    """One call of the backend, carried back to the master problem.

    Returns the answer, its weights with every idle one at zero, and how many folded rows the
    backend's step took across a kink. A step is shortened if it raises the objective by `slack`.
    """
    terms, problem = master.terms, reduction.problem
    answer, sparse = settle(problem, consult(backend, problem), tolerance)
    proposed, rounded = (reduction.weights(each, terms.cap) for each in (answer, sparse))
    slopes = terms.intervals.slopes(terms.matrix @ proposed)
    crossings = 0
    if reduction.approximate:
        crossed = slopes != terms.intervals.slopes(terms.matrix @ weights)
        crossings = int(crossed.sum() - crossed[reduction.rows].sum())
        reached = _descend(master, weights, proposed, slack)
        if reached is not proposed:
            proposed = rounded = reached
    if terms.likelihood and sparse is not answer:
        densities = terms.likelihood.matrix @ np.column_stack([rounded, proposed])
        rounded = rounded if (2 * densities[:, 0] > densities[:, 1]).all() else proposed
    return PrimalDual(proposed, reduction.multipliers(answer, slopes)), rounded, crossings


def _descend(master: Master, weights: Floats, proposed: Floats, slack: float) -> Floats:
    """The first point towards `proposed`, by halving, at which the true objective is no worse."""
    here, there = master.product(weights), master.product(proposed)
    limit = master.terms.objective(weights, here) + slack
    likelihood = master.terms.likelihood
    length = safe_length(likelihood, weights, proposed) if likelihood else 1.0
    while length > 1e-6:
        trial = proposed if length == 1.0 else weights + length * (proposed - weights)
        if master.terms.objective(trial, here + length * (there - here)) <= limit:
            return trial
        length /= 2
    return weights
