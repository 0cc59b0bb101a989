"""The problem that a backend is handed, its answer, and the duality gap that judges the answer."""

from dataclasses import dataclass

import numpy as np

from tdl.arrays import Floats
from tdl.convex.intervals import Intervals
from tdl.convex.problem import Likelihood, Matrix
from tdl.convex.simplex import cheapest, tilt


@dataclass(frozen=True, eq=False)
class PrimalDual:
    """One weight for each column, and one multiplier for each row of `Subproblem.matrix`."""

    weights: Floats
    multipliers: Floats


@dataclass(frozen=True, eq=False)
class Assessment:
    """An answer's `objective`, and a `bound` that no weights can go below.

    `values` is matrix @ w, and `gradient` is that of the Lagrangian, without the divergence.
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
    divergence. Caps may be infinite. The objective is scaled so that changes of about 1 are
    large, and `tolerance` is the absolute duality gap that is wanted. `guess` is feasible,
    and comes from the round before if there was one.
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
    """The gradient less the multiplier of sum(w) = 1: zero at optimal free weights."""
    freedom = np.minimum(weights, cap - weights)
    if freedom.sum() > 1e-12:
        return np.asarray(gradient - gradient @ freedom / freedom.sum())
    return np.asarray(gradient - gradient[weights > 0].max())
