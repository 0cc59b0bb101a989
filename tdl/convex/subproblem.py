"""The problem that a backend is handed, and the duality gap that judges its answer."""

from dataclasses import dataclass

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.convex.problem import Likelihood, Matrix
from tdl.convex.simplex import cheapest, tilt

KINK_WIDTH = 1e-11


@dataclass(frozen=True, eq=False)
class Intervals:
    """Row i costs scale * distance(z, [low, high]) at the value z, squared where `squared`.

    Every loss row and band row takes this one form, and each array has shape (r,). Scales are
    positive and finite, and a side may be infinite. A row's multiplier is a slope of its cost:
    positive at or above `high`, negative at or below `low`.
    """

    low: Floats
    high: Floats
    scale: Floats
    squared: Bools

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Ints | Bools) -> "Intervals":
        return Intervals(self.low[rows], self.high[rows], self.scale[rows], self.squared[rows])

    def excess(self, values: Floats) -> Floats:
        """The signed distance of each value from its interval."""
        return values - np.minimum(np.maximum(values, self.low), self.high)

    def margin(self, values: Floats) -> Floats:
        """The distance of each value from the nearer end of its interval."""
        return np.minimum(np.abs(values - self.low), np.abs(values - self.high))

    def costs(self, values: Floats) -> Floats:
        """What each row costs."""
        distance = np.abs(self.excess(values))
        return self.scale * distance * np.where(self.squared, distance, 1.0)

    def slopes(self, values: Floats) -> Floats:
        """The first derivative of each cost, taken as zero within rounding of a kink."""
        excess = self.excess(values)
        return self.scale * np.where(
            self.squared, 2 * excess, np.sign(excess) * (np.abs(excess) > KINK_WIDTH)
        )

    def curvatures(self, values: Floats) -> Floats:
        """The second derivative of each cost."""
        outside = (values <= self.low) | (values >= self.high)
        return np.where(self.squared & outside, 2 * self.scale, 0.0)

    def slope_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest multiplier of each row."""
        steepest = np.where(self.squared, np.inf, self.scale)
        return (
            np.where(np.isfinite(self.low), -steepest, 0.0),
            np.where(np.isfinite(self.high), steepest, 0.0),
        )

    def compliance(self) -> Floats:
        """The excess for each unit of multiplier: 1 / (2 scale) on squared rows, else zero."""
        return np.where(self.squared, 0.5 / self.scale, 0.0)

    def conjugate(self, multipliers: Floats) -> float:
        """The sum of the convex conjugates of the costs, for multipliers in `slope_range`.

        A row's is m * end + compliance * m^2 / 2, at the end that its multiplier m points to.
        """
        ends = np.where(multipliers > 0, self.high, np.where(multipliers < 0, self.low, 0.0))
        return float(multipliers @ (ends + 0.5 * self.compliance() * multipliers))


@dataclass(frozen=True, eq=False)
class PrimalDual:
    """A backend's answer: `weights` (k,), and `multipliers` (r,) for the subproblem's rows.

    The multipliers are the m of the Lagrangian f(w) + m @ (matrix @ w - z) + intervals(z).
    """

    weights: Floats
    multipliers: Floats


@dataclass(frozen=True, eq=False)
class Assessment:
    """An answer's `objective`, and a `bound` that no weights can go below.

    `values` (r,) is matrix @ w. `gradient` (k,) is the Lagrangian's, without the divergence.
    """

    objective: float
    bound: float
    values: Floats
    gradient: Floats

    @property
    def gap(self) -> float:
        """The most by which the objective can exceed the optimum."""
        return self.objective - self.bound


@dataclass(frozen=True, eq=False)
class Subproblem:
    """A problem in k weights and r rows that is always feasible, since bands arrive as penalties.

        minimise  w'Qw + linear @ w + intervals(matrix @ w) + likelihood + divergence KL(w, start)
        over      0 <= w <= cap, sum(w) = 1

    `quadratic` (k, k) is dense. So is `matrix` (r, k), except that it may be a CSR array beside a
    divergence. `linear`, `start` and `cap` have shape (k,), and caps may be infinite. The objective
    is scaled so that changes of about 1 are large, and `tolerance` is the absolute duality gap
    that is wanted. `guess` is feasible, and comes from the round before if there was one.

    A backend for a general solver need read none of this:

        form = standard_form(problem)
        x, y = my_solver(form.hessian, form.cost, form.matrix, form.target, form.lower, form.upper)
        return form.answer(x, y)
    """

    quadratic: Floats | None
    linear: Floats
    matrix: Matrix
    intervals: Intervals
    likelihood: Likelihood | None
    divergence: float
    start: Floats
    cap: Floats
    guess: PrimalDual
    tolerance: float

    def objective(self, weights: Floats, product: Floats | None = None) -> float:
        """The value at feasible weights. `product` is Q @ w, for a Q that is held elsewhere."""
        return self._objective(weights, self._product(weights, product), self.matrix @ weights)

    def assess(
        self, answer: PrimalDual, product: Floats | None = None, values: Floats | None = None
    ) -> Assessment:
        """Judge feasible weights by weak duality, which holds whatever the multipliers are.

        Each term is replaced by an affine minorant: the tangent for Q and the likelihood, and
        the line whose slope is the multiplier for a row. Their sum has a closed-form minimum.
        With multipliers m, likelihood matrix L and scales u, and v over the capped simplex:

            g     = 2Qw + linear + matrix' m - L'(u / Lw)
            bound = min(g @ v + divergence KL(v, start)) - w'Qw - conjugate(m) + u @ (1 - log Lw)
        """
        weights = answer.weights
        product = self._product(weights, product)
        multipliers = np.clip(answer.multipliers, *self.intervals.slope_range())
        values = self.matrix @ weights if values is None else values
        objective = self._objective(weights, product, values)
        gradient = 2 * product + self.linear + self.matrix.T @ multipliers
        bound = -float(weights @ product) - self.intervals.conjugate(multipliers)
        if self.likelihood:
            scale = self.likelihood.scale
            densities = np.maximum(self.likelihood.matrix @ weights, 1e-150)
            gradient -= (scale / densities) @ self.likelihood.matrix
            bound += float(scale @ (1 - np.log(densities)))
        if self.divergence:
            bound += self.divergence * tilt(gradient / self.divergence, self.start, self.cap)[1]
        else:
            bound += float(gradient @ cheapest(gradient, self.cap))
        return Assessment(objective, bound, values, gradient)

    def _product(self, weights: Floats, product: Floats | None) -> Floats:
        if product is not None:
            return product
        return np.zeros(len(weights)) if self.quadratic is None else self.quadratic @ weights

    def _objective(self, weights: Floats, product: Floats, values: Floats) -> float:
        total = weights @ (product + self.linear) + self.intervals.costs(values).sum()
        if self.likelihood:
            with np.errstate(divide="ignore"):
                densities = np.maximum(self.likelihood.matrix @ weights, 0.0)
                total -= self.likelihood.scale @ np.log(densities)
        if self.divergence:
            total += self.divergence * weights @ np.log(np.maximum(weights / self.start, 1e-300))
        return float(total)


def safe_length(likelihood: Likelihood, weights: Floats, proposed: Floats) -> float:
    """How far to go towards `proposed`: Newton's method can only double a density in a step, so
    none may collapse."""
    fall = float(np.max(1 - (likelihood.matrix @ proposed) / (likelihood.matrix @ weights)))
    return 0.9 / max(fall, 0.9)


def reduced_costs(gradient: Floats, weights: Floats, cap: Floats) -> Floats:
    """The gradient less the multiplier of sum(w) = 1: zero at optimal free weights.

    That multiplier is taken as the gradient's mean, weighted by min(w, cap - w). Shapes are (k,).
    """
    freedom = np.minimum(weights, cap - weights)
    if freedom.sum() > 1e-12:
        return np.asarray(gradient - gradient @ freedom / freedom.sum())
    return np.asarray(gradient - gradient[weights > 0].max())
