"""How far conflicting bands must be widened before some weights meet them all."""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats
from tdl.errors import InfeasibleError, SolverError
from tdl.problem.algebra import serial_blas
from tdl.problem.backend import Backend, require
from tdl.problem.intervals import Intervals
from tdl.problem.problem import Problem
from tdl.problem.restricted import Answer
from tdl.problem.search import Round, search
from tdl.problem.whole import Whole, assemble
from tdl.problem.working_set import first_point
from tdl.progress import announce

# Bands that are broken by no more than this in total count as met.
MET = 2e-9
MOST_STEPS = 40


@dataclass(frozen=True, eq=False)
class Widening:
    """The least `amount` by which every band that is not firm must grow on both sides.

    It is 0 if the bands can be met, and infinite if the firm ones conflict. `weights` meet the
    widened bands. `multipliers` has an array for each band, with absolute values that add to 1
    over all of them, or zeros when there is no conflict. The rows where they are not zero conflict
    by themselves; a positive multiplier blames the row's upper side.
    """

    amount: float
    weights: Floats
    multipliers: tuple[Floats, ...]


class BandConflictError(InfeasibleError):
    """No weights meet every band; `widening` says what would."""

    def __init__(self, widening: Widening) -> None:
        super().__init__(
            "the constraints cannot all be met",
            hint=f"they can once each is widened by {widening.amount:.6g}"
            if np.isfinite(widening.amount)
            else None,
        )
        self.widening = widening

    def __reduce__(self) -> tuple[type["BandConflictError"], tuple[Widening]]:
        return type(self), (self.widening,)


def least_widening(problem: Problem, backend: Backend) -> Widening:
    """The least widening of the bands of `problem`, whose objective is ignored.

    The least total breach is a convex, piecewise linear, falling function of the widening t, and
    each value of it is an absolute loss that the usual loop minimises. Newton's method climbs to
    its root from below, and every step is a certificate that no smaller t is enough.
    """
    require(backend, {"linear"})
    whole = assemble(Problem(problem.start, bands=problem.bands, cap=problem.cap))
    whole = replace(whole, banded=np.zeros_like(whole.banded), floor=1e-3)
    sizes = [len(band.low) for band in problem.bands]
    firm = np.repeat([band.firm for band in problem.bands], sizes).astype(bool)
    bands = replace(whole.terms.intervals, scale=np.ones(len(firm)))
    weights, columns = first_point(whole.terms, warm=False)
    last = Round(Answer(weights, np.zeros(len(firm))), columns, np.inf, 0.0, 0.0, 0.0, np.inf)
    amount, blame = 0.0, np.zeros(len(firm))
    with serial_blas():
        if firm.any():
            last = _least_breach(whole, _widened(bands, np.where(firm, 0, np.inf)), backend, last)
            if last.objective > MET and last.bound > 0:
                amount, blame = np.inf, last.answer.multipliers
        for _ in range(MOST_STEPS if amount == 0 else 0):
            announce("looking for a conflict")
            last = _least_breach(whole, _widened(bands, amount * ~firm), backend, last)
            if last.objective <= MET or last.bound <= MET / 10:
                break
            blame = last.answer.multipliers
            amount += last.bound / max(float(np.abs(blame[~firm]).sum()), 1e-12)
    if np.isfinite(amount) and last.objective > 1e-6:
        raise SolverError(
            f"the backend {backend.name} could not tell whether the constraints can be met"
        )
    blame = np.where(np.abs(blame) > 1e-6 * np.abs(blame).max(initial=0.0), blame, 0.0)
    parts = np.split(blame / (np.abs(blame).sum() or 1.0), np.cumsum(sizes, dtype=int))
    return Widening(amount, last.answer.weights, tuple(parts[:-1]))


def _widened(bands: Intervals, amounts: Floats) -> Intervals:
    return replace(bands, low=bands.low - amounts, high=bands.high + amounts)


def _least_breach(whole: Whole, bands: Intervals, backend: Backend, last: Round) -> Round:
    """The round that minimises the total distance from `bands`, searching on from `last`."""
    rounds = search(whole.with_intervals(bands), backend, last.answer.weights, last.columns)
    for last in rounds:
        if last.objective <= MET or last.gap <= 1e-7:
            break
    return last
