"""How far conflicting bands must be widened before some weights meet them all."""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.convex.algebra import stack
from tdl.convex.backend import Backend, require
from tdl.convex.column_generation import generate_columns
from tdl.convex.master import Master, assemble
from tdl.convex.problem import Matrix, Problem
from tdl.convex.simplex import repair
from tdl.convex.subproblem import Intervals, Subproblem
from tdl.convex.working_set import first_point, is_wide
from tdl.errors import InfeasibleError, SolverError
from tdl.progress import announce
from tdl.threads import serial_blas

# Bands that are broken by no more than this count as met.
MET = 5e-9
# The price of breaking a row that may not widen, where widening by 1 costs 1.
FIRM_PRICE = 1e3
MANY_FULL = 1000


@dataclass(frozen=True, eq=False)
class Widening:
    """The least `amount` by which every band that is not firm must grow on both sides.

    It is 0 if the bands can be met, and infinite if the firm ones conflict. `weights` (n,) meet
    the widened bands. `multipliers` has an array (r,) for each band, with absolute values that add
    to 1 over all of them, or zeros when there is no conflict. They are Farkas's certificate: the
    rows where they are not zero conflict by themselves, and a positive one blames an upper side.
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
    """The least widening of the bands of `problem`, whose objective is ignored."""
    require(backend, {"linear"})
    terms = assemble(Problem(problem.start, bands=problem.bands, cap=problem.cap)).terms
    sizes = [len(band.low) for band in problem.bands]
    firm = np.repeat([band.firm for band in problem.bands], sizes).astype(bool)
    weights, columns = first_point(terms, warm=False)
    amount = 0.0
    blame: Floats = np.zeros(len(firm))
    with serial_blas():
        if firm.any():
            amount, weights, blame = _widen(terms, firm, firm, weights, columns, backend)
        if amount > 0:
            amount = np.inf
        elif not firm.all():
            columns = (
                np.flatnonzero((weights > 0) & (weights < terms.cap)) if firm.any() else columns
            )
            everything = np.ones_like(firm)
            amount, weights, blame = _widen(terms, everything, ~firm, weights, columns, backend)
    blame = np.where(np.abs(blame) > 1e-6 * np.abs(blame).max(initial=0.0), blame, 0.0)
    parts = np.split(blame / (np.abs(blame).sum() or 1.0), np.cumsum(sizes, dtype=int))
    return Widening(amount, weights, tuple(parts[:-1]))


def _widen(
    terms: Subproblem, used: Bools, soft: Bools, weights: Floats, columns: Ints, backend: Backend
) -> tuple[float, Floats, Floats]:
    """The least widening of the `soft` rows that meets the `used` ones, weights and multipliers."""

    def breach(weights: Floats, rows: Bools) -> float:
        return float(np.abs(terms.intervals.excess(terms.matrix @ weights))[rows].max())

    size, blame, most = len(weights), np.zeros(len(used)), 2 * breach(weights, soft)
    if most <= 2 * MET:
        return 0.0, weights, blame
    sides = np.flatnonzero(np.isfinite([terms.intervals.high, terms.intervals.low]) & used)
    master = _linear_programme(terms, sides, soft, most)
    if np.count_nonzero(weights >= terms.cap) > MANY_FULL and is_wide(master):
        # Thousands of weights must move between zero and their caps, too many for a working set.
        room = np.minimum(terms.cap, 1.0)
        weights, columns = room / room.sum(), np.flatnonzero(room)
    first = np.append(weights / 2, [0.25, 0.25]), np.append(columns, [size, size + 1])
    for last in generate_columns(master, backend, *first):
        announce("looking for a conflict")
        weights = repair(2 * last.answer.weights[:size], terms.cap)
        if breach(weights, used) <= MET:
            return 0.0, weights, blame
        amount = breach(weights, soft)
        if most > max(1.0, 50 * amount) and breach(weights, used) <= amount:
            # Rows in large units gave a first limit on t so loose that it would cost digits.
            return _widen(terms, used, soft, weights, last.columns[last.columns < size], backend)
        doubt = max(amount - 2 * last.bound, breach(weights, used) - amount)
        if last.bound > 0 and doubt <= 1e-6 * amount + MET / 10:
            break
    if last.bound <= 0 or doubt > 1e-2 * amount:
        raise SolverError(
            f"the backend {backend.name} could not tell whether the constraints can be met"
        )
    np.add.at(blame, sides % len(used), last.answer.multipliers[:-1])
    return amount, weights, blame


def _linear_programme(terms: Subproblem, sides: Ints, soft: Bools, most: float) -> Master:
    """Minimise t <= `most` over low - t <= Cw <= high + t, as a problem on a larger simplex.

    Its weights are (w, t / most, 1 - t / most) / 2, and a last row holds the two new ones to a
    sum of a half. `sides` numbers the upper ends of the rows and then the lower ends.
    """
    intervals, size = terms.intervals, len(terms.cap)
    rows, upper = sides % len(intervals), sides < len(intervals)
    border = np.zeros((len(rows) + 1, 2))
    border[:-1, 0], border[-1] = most * np.where(upper, -1.0, 1.0) * soft[rows], 1.0
    body = stack([terms.matrix[rows], np.zeros((1, size))], size)
    matrix: Matrix
    if isinstance(body, np.ndarray):
        matrix = np.hstack([body, border])
    else:
        from scipy import sparse

        matrix = sparse.csr_array(sparse.hstack([body, sparse.csr_array(border)]))
    ends = np.where(upper, intervals.high[rows], intervals.low[rows])
    prices = np.where(soft[rows], 2.0, FIRM_PRICE)
    programme = replace(
        terms,
        linear=np.append(np.zeros(size), [most, 0.0]),
        matrix=matrix,
        intervals=Intervals(
            low=np.append(np.where(upper, -np.inf, ends), 1.0) / 2,
            high=np.append(np.where(upper, ends, np.inf), 1.0) / 2,
            scale=np.append(prices, 4 * prices.max() * (1 + most + np.abs(ends).max())),
            squared=np.zeros(len(border), dtype=bool),
        ),
        start=np.append(terms.start / 2, [0.25, 0.25]),
        cap=np.append(terms.cap / 2, [np.inf, np.inf]),
    )
    return Master(programme, None, np.ones(len(border), dtype=bool), 0.0, 1e-3, 0.0)
