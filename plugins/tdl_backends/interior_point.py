"""Mehrotra's (1992) predictor-corrector method, with one k by k Cholesky factorisation a step.

Every finite end of an interval is a *side*, an inequality with a multiplier m >= 0:

    sign * (row @ w - end) - excess - compliance * m + slack = 0

An absolute loss pays for its excess, whose own multiplier is scale - m, and a squared loss has a
compliance instead. A likelihood row is the side row @ w >= 0 with slack * m driven to the row's
scale rather than to zero. All of these are eliminated, which leaves Q + A'DA + a diagonal.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tdl.api import Floats, PrimalDual, Subproblem, dense, reduced_costs, repair
from tdl_backends.newton_system import newton_solver

MOST_STEPS = 100
SHORT_STEP = 0.01
# The least softness of a side of unit length; a stiffer one would drown Q in rounding.
PROXIMAL = 3e-8
# How far the first iterate stands from the bounds, as a share of the usual weight or multiplier.
INSET = 0.4
Direction = tuple[Floats, Floats]


def interior_point(problem: Subproblem) -> PrimalDual:
    """Follow the path from the guess, and if that ends far from the optimum, from the centre."""
    answer, gap = _follow(_Path(problem, PROXIMAL * (1e-4 if problem.quadratic is None else 1)), 4)
    if gap <= max(1e3 * problem.tolerance, 1e-6):
        return answer
    room = np.minimum(problem.cap, 1.0)
    centre = PrimalDual(room / room.sum(), np.zeros(len(problem.intervals)))
    other, other_gap = _follow(_Path(replace(problem, guess=centre), 1e-5 * PROXIMAL), MOST_STEPS)
    return other if other_gap < gap else answer


def _follow(path: "_Path", patience: int) -> tuple[PrimalDual, float]:
    """The answer with the least gap on the path, which ends at the tolerance, at rounding,
    or after `patience` short steps in a row."""
    problem = path.problem
    best, least, stalls, crawls = None, np.inf, 0, 0
    for _ in range(MOST_STEPS):
        remaining = path.complementarity()
        if remaining < problem.tolerance:
            answer = path.answer()
            gap = problem.assess(answer).gap
            stalls = 0 if gap < 0.5 * least else stalls + 1
            if gap < least:
                best, least = answer, gap
            if gap <= problem.tolerance or stalls == 3:
                break
        length = path.advance()
        crawls = crawls + 1 if length < SHORT_STEP else 0
        if not length or crawls == patience:
            break
    best = best or path.answer()
    return best, problem.assess(best).gap


class _Path:
    """The iterate. `primal` is (slacks, excesses, room under caps, weights), paired with `dual`."""

    def __init__(self, problem: Subproblem, proximal: float) -> None:
        self.problem = problem
        intervals, likelihood = problem.intervals, problem.likelihood
        self.matrix = dense(problem.matrix)
        count, size = self.matrix.shape
        shares: Floats = np.zeros(0)
        if likelihood:
            self.matrix, shares = np.vstack([self.matrix, likelihood.matrix]), likelihood.scale

        ends = np.concatenate([intervals.high, intervals.low])
        sides = np.flatnonzero(np.isfinite(ends))
        rows, signs = sides % max(count, 1), np.where(sides < count, 1.0, -1.0)
        order = np.argsort(intervals.squared[rows], kind="stable")
        rows, signs, ends = rows[order], signs[order], ends[sides][order]
        self.rows = np.concatenate([rows, count + np.arange(len(shares))])
        self.signs = np.concatenate([signs, -np.ones(len(shares))])
        self.ends = np.concatenate([ends, np.zeros(len(shares))])
        self.compliance = np.concatenate([intervals.compliance()[rows], np.zeros(len(shares))])
        prices = intervals.scale[rows[~intervals.squared[rows]]]
        self.capped = np.flatnonzero(np.isfinite(problem.cap))
        self.hessian = None if problem.quadratic is None else 2 * problem.quadratic

        self.paid, self.logs = slice(0, len(prices)), slice(len(rows), len(self.rows))
        self.slacks = slice(0, len(self.rows))
        self.excesses = slice(self.slacks.stop, self.slacks.stop + len(prices))
        self.rooms = slice(self.excesses.stop, self.excesses.stop + len(self.capped))
        self.weights = slice(self.rooms.stop, self.rooms.stop + size)
        self.proximal = proximal * np.einsum("ij,ij->i", self.matrix, self.matrix)[self.rows]
        self.proximal[self.logs] = 0.0
        self.goal = np.zeros(self.weights.stop)
        self.goal[self.logs] = shares
        self.barrier = self.goal == 0
        self.pairs = int(self.barrier.sum())
        self.primal, self.dual = self._first_iterate(prices)

    def _first_iterate(self, prices: Floats) -> Direction:
        """The guess, moved off its bounds until every pair has one product, set by its gap."""
        problem, guess = self.problem, self.problem.guess
        size, assessment = len(guess.weights), problem.assess(guess)
        product = float(np.clip(0.5 * assessment.gap, 100 * problem.tolerance, 1e3)) / self.pairs
        costs = reduced_costs(assessment.gradient, guess.weights, problem.cap)
        inset = INSET * np.minimum(problem.cap, 1 / size)
        weights = np.clip(
            guess.weights,
            product / np.maximum(costs, product / inset),
            problem.cap - product / np.maximum(-costs, product / inset),
        )
        primal = np.empty(len(self.goal))
        primal[self.weights], primal[self.rooms] = weights, (problem.cap - weights)[self.capped]

        sides = slice(0, self.logs.start)
        breach = self._sides(guess.weights) - self.signs * self.ends
        known = np.maximum(self.signs[sides] * guess.multipliers[self.rows[sides]], 0.0)
        # A band's price is far above its multiplier, and says nothing of that one's size.
        least = np.sqrt(product / np.maximum(self.compliance[sides], 1e-300))
        least[self.paid] = INSET * np.minimum(prices, 1.0 + known.max(initial=0.0))
        primal[sides] = np.maximum(-breach[sides], 0.0) + product / np.maximum(known, least)
        primal[self.logs] = np.maximum(-self._sides(weights)[self.logs], 1e-100)
        unpaid = np.maximum(prices - known[self.paid], least[self.paid])
        primal[self.excesses] = np.maximum(breach[self.paid], 0.0) + product / unpaid
        dual = np.maximum(product, self.goal) / primal
        share = dual[self.paid] / (dual[self.paid] + dual[self.excesses])
        dual[self.excesses] = prices * dual[self.excesses] / (dual[self.paid] + dual[self.excesses])
        dual[self.paid] = share * prices
        return primal, dual

    def _sides(self, weights: Floats) -> Floats:
        return np.asarray(self.signs * (self.matrix @ weights)[self.rows])

    def _by_row(self, amounts: Floats) -> Floats:
        return np.bincount(self.rows, amounts, len(self.matrix)).astype(float, copy=False)

    def complementarity(self) -> float:
        """The duality gap that the iterate would have if it were feasible."""
        return float((self.primal * self.dual) @ self.barrier)

    def answer(self) -> PrimalDual:
        """The iterate in the problem's own terms."""
        multipliers = self._by_row(self.signs * self.dual[self.slacks])
        return PrimalDual(
            repair(self.primal[self.weights], self.problem.cap),
            multipliers[: len(self.problem.intervals)],
        )

    def advance(self) -> float:
        """Take one predictor-corrector step. Its length is 0 if rounding has made it impossible."""
        direction = self._linearise()
        products, now = self.primal * self.dual, self.complementarity()
        primal, dual = direction(self.goal - products)
        length = min(1.0, self._reach(primal, dual))
        hoped = ((self.primal + length * primal) * (self.dual + length * dual)) @ self.barrier
        centre = max((hoped / now) ** 3 * now, 0.01 * self.problem.tolerance) / self.pairs
        correction = primal * dual * (length if length < 0.3 else 1.0)
        primal, dual = direction(np.maximum(self.goal, centre) - products - correction)
        length = min(1.0, 0.99 * self._reach(primal, dual))
        if not (length > 1e-10 and np.isfinite(primal.sum() + dual.sum())):
            return 0.0
        self.primal = self.primal + length * primal
        self.dual = self.dual + length * dual
        return length

    def _reach(self, primal: Floats, dual: Floats) -> float:
        """The longest step that keeps the iterate positive."""
        fall = -min((primal / self.primal).min(), (dual / self.dual).min())
        return 1 / max(float(fall), 1e-3)

    def _linearise(self) -> Callable[[Floats], Direction]:
        """Factorise Newton's system. The result maps wanted changes of the products to a step."""
        problem, primal, dual = self.problem, self.primal, self.dual
        slacks, excesses, rooms, capped = self.slacks, self.excesses, self.rooms, self.capped
        weights, multipliers = primal[self.weights], dual[slacks]

        values = self.matrix @ weights
        residual = self.signs * (values[self.rows] - self.ends) + primal[slacks]
        residual -= self.compliance * multipliers
        residual[self.paid] -= primal[excesses]
        overflow = weights[capped] + primal[rooms] - problem.cap[capped]
        gradient = problem.linear - dual[self.weights]
        gradient[capped] += dual[rooms]
        softness = primal[slacks] / multipliers + self.compliance
        softness += self.proximal
        softness[self.paid] += primal[excesses] / dual[excesses]
        diagonal = (dual[self.weights] + problem.divergence) / weights
        diagonal[capped] += dual[rooms] / primal[rooms]
        if self.hessian is not None:
            gradient += self.hessian @ weights
        if problem.divergence:
            gradient += problem.divergence * np.log(weights / problem.start)
        gradient += self._by_row(self.signs * multipliers) @ self.matrix
        solve = newton_solver(self.hessian, diagonal, self.matrix, self._by_row(1 / softness))

        def direction(wanted: Floats) -> Direction:
            shift = residual + wanted[slacks] / multipliers
            shift[self.paid] -= wanted[excesses] / dual[excesses]
            forces = self._by_row(self.signs * shift / softness)
            right = wanted[self.weights] / weights - gradient
            right[capped] -= (wanted[rooms] + dual[rooms] * overflow) / primal[rooms]
            # A constant only moves the multiplier of sum(w) = 1, and would cost digits.
            level = right @ weights - forces @ values
            step, moved = solve(right - level, forces, 1 - float(weights.sum()))
            change = (self.signs * moved[self.rows] + shift) / softness
            primal_step, dual_step = np.empty(len(primal)), np.empty(len(primal))
            dual_step[slacks], dual_step[excesses] = change, -change[self.paid]
            primal_step[rooms], primal_step[self.weights] = -overflow - step[capped], step
            head, tail = slice(0, rooms.start), slice(rooms.start, None)
            primal_step[head] = (wanted[head] - primal[head] * dual_step[head]) / dual[head]
            dual_step[tail] = (wanted[tail] - dual[tail] * primal_step[tail]) / primal[tail]
            return primal_step, dual_step

        return direction
