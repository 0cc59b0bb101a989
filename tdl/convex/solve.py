"""Solve a problem with any backend, and say only what the core has verified."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tdl.arrays import Floats
from tdl.convex.backend import Backend, require, terms_of
from tdl.convex.column_generation import generate_columns
from tdl.convex.feasibility import BandConflictError, least_widening
from tdl.convex.master import (
    BAND_TOLERANCE,
    OPTIMAL_GAP,
    Iterate,
    Master,
    announce_gap,
    assemble,
    excluded_columns,
    verify,
)
from tdl.convex.problem import Problem
from tdl.convex.reduction import FEW_ROWS
from tdl.convex.subproblem import PrimalDual
from tdl.convex.working_set import FEW_COLUMNS, first_point
from tdl.errors import InfeasibleError, SolverError
from tdl.progress import log, step
from tdl.threads import serial_blas

USABLE_GAP = 1e-3
# Caps that add to 1 within this leave the weights no choice.
ROUNDING = 1e-10
STIFFENINGS = 5


@dataclass(frozen=True, eq=False)
class Solution:
    """Feasible `weights` (n,), with a verified relative `gap`, after `rounds` calls of the backend.

    The status is "optimal" at a gap of `OPTIMAL_GAP`, and "inaccurate" up to `USABLE_GAP`.
    """

    weights: Floats
    objective: float
    gap: float
    status: Literal["optimal", "inaccurate"]
    rounds: int


def solve(problem: Problem, backend: Backend) -> Solution:
    """Minimise `problem`.

        solution = solve(Problem(start, likelihood=Likelihood(densities, shares)), backend)

    Raises SpecError if the backend lacks one of its terms, BandConflictError if its bands cannot
    be met, and SolverError if no answer passes verification.
    """
    require(backend, terms_of(problem))
    master = assemble(problem)
    if master.terms.cap.sum() < 1 - ROUNDING:
        raise InfeasibleError("the caps on the weights add to less than 1")
    cap = np.where(excluded_columns(problem.bands, len(problem.start)), 0.0, master.terms.cap)
    room = np.minimum(cap, 1.0)
    if room.sum() >= 1 - ROUNDING:
        master = replace(master, terms=replace(master.terms, cap=cap))
    else:
        room = np.minimum(master.terms.cap, 1.0)
    with serial_blas():
        if room.sum() > 1 + ROUNDING:
            return _optimise(problem, master, backend)
        answer = PrimalDual(room / room.sum(), np.zeros(len(master.banded)))
        forced, _ = verify(master, answer, np.flatnonzero(room))
    if forced.violation > BAND_TOLERANCE:
        raise BandConflictError(least_widening(problem, backend))
    return Solution(answer.weights, forced.objective, 0.0, "optimal", 0)


def _worth_presolving(master: Master) -> bool:
    """Small problems take a backend one round, and a divergence leaves no weight idle.

    Active-set Newton knows no caps. A likelihood without many rows beside it has few active
    weights, and a backend finds a sparser answer as quickly.
    """
    terms = master.terms
    capped = np.isfinite(terms.cap[terms.cap > 0]).any()
    if terms.divergence or capped or not isinstance(terms.matrix, np.ndarray):
        return False
    if not master.quadratic or terms.likelihood:
        return len(terms.cap) > FEW_COLUMNS // 2 and len(terms.intervals) > 2 * FEW_ROWS
    return len(terms.cap) > 2 * FEW_COLUMNS


def _optimise(problem: Problem, master: Master, backend: Backend) -> Solution:
    """Generate columns, and raise the price of breaking a band for as long as breaking one pays."""
    weights, columns = first_point(master.terms, problem.warm)
    multipliers = None
    if _worth_presolving(master):
        # It loads numba and SciPy, which a small problem does without.
        from tdl.convex.active_set_newton import active_set_newton

        with step("presolving by active-set Newton"):
            found = active_set_newton(master, weights, columns)
        if found.optimal and getattr(backend, "accepts_presolved", False):
            log(f"that point is optimal, so the backend {backend.name} is not called")
            return Solution(found.answer.weights, found.objective, found.gap, "optimal", 0)
        master = replace(master, bound=found.bound)
        weights, multipliers = found.answer.weights, found.answer.multipliers
        columns = np.flatnonzero(weights) if found.optimal else found.columns
    best: Iterate | None = None
    rounds = 0
    for attempt in range(STIFFENINGS):
        for current in generate_columns(master, backend, weights, columns, multipliers):
            rounds += 1
            announce_gap(current)
            if current.violation <= BAND_TOLERANCE:
                done = current.gap <= OPTIMAL_GAP and current.tidy
                done = done or (best is not None and best.gap <= OPTIMAL_GAP)
                if best is None or current.gap < max(best.gap, OPTIMAL_GAP):
                    best = current
                if done:
                    break
            elif current.bound > current.objective + current.penalty / 2:
                break
        if best and best.gap <= USABLE_GAP:
            status: Literal["optimal", "inaccurate"]
            status = "optimal" if best.gap <= OPTIMAL_GAP else "inaccurate"
            return Solution(best.answer.weights, best.objective, best.gap, status, rounds)
        if current.violation <= BAND_TOLERANCE:
            break
        if attempt == 0:
            with step("looking for a conflict"):
                widening = least_widening(problem, backend)
            if widening.amount > 0:
                raise BandConflictError(widening)
        log("retrying with a higher price on breaking a band")
        master, weights, columns = master.stiffened(30.0), current.answer.weights, current.columns
        multipliers = None
    last = best or current
    raise SolverError(
        f"the backend {backend.name} gave no answer that passed verification: after {rounds} "
        + (
            f"rounds the relative gap is {last.gap:.1e}"
            if last.violation <= BAND_TOLERANCE
            else f"rounds a constraint is off by {last.violation:.1e}"
        ),
        hint="try another backend",
    )
