"""The rewrite of a subproblem into the form that general solvers take."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tdl.arrays import Floats
from tdl.convex.problem import Likelihood
from tdl.convex.subproblem import PrimalDual, Subproblem

if TYPE_CHECKING:
    from scipy.sparse import csc_array


@dataclass(frozen=True, eq=False)
class StandardForm:
    """A quadratic programme, with two further terms in its first `size` variables, v.

        minimise  x' hessian x / 2 + cost @ x + likelihood(v) + entropy * sum(v log(v / start))
        over      matrix @ x = target, lower <= x <= upper

    `hessian` is symmetric with both triangles stored, and bounds may be infinite. A backend with
    only `QP_TERMS` never meets a likelihood or an entropy. v is the weights times `size`, so that
    its entries are about 1.

    With N variables, `hessian` is (N, N) and `matrix` (r + 1, N); `cost`, `lower` and `upper` are
    (N,), `target` is (r + 1,), and `start` is (size,). The first equation is the weights' sum.
    """

    size: int
    hessian: "csc_array"
    cost: Floats
    matrix: "csc_array"
    target: Floats
    lower: Floats
    upper: Floats
    likelihood: Likelihood | None
    entropy: float
    start: Floats

    def answer(self, point: Floats, duals: Floats) -> PrimalDual:
        """The way back, from x and the y of the Lagrangian, f(x) + y @ (matrix @ x - target)."""
        return PrimalDual(np.asarray(point)[: self.size] / self.size, np.asarray(duals)[1:])


def standard_form(problem: Subproblem) -> StandardForm:
    """Write each row as matrix @ w = inside + above - below, and charge for the last two.

    `inside` lies in the row's interval. It is a constant where that is a point, and a side that
    is infinite needs no variable to pass it. Variables and objective are multiplied by the number
    of weights, which leaves the multipliers as they were.
    """
    from scipy import sparse

    intervals, size = problem.intervals, len(problem.cap)
    wide = np.flatnonzero(intervals.low < intervals.high)
    above = np.flatnonzero(np.isfinite(intervals.high))
    below = np.flatnonzero(np.isfinite(intervals.low))
    outside = np.concatenate([above, below])
    rows = np.concatenate([wide, outside])
    signs = np.repeat([-1.0, 1.0], [len(wide) + len(above), len(below)])
    slacks = sparse.csc_array(
        (signs, (rows + 1, np.arange(len(rows)))), shape=(len(intervals) + 1, len(rows))
    )
    body = sparse.vstack([sparse.csr_array(np.ones((1, size))), sparse.csr_array(problem.matrix)])
    scale, squared = intervals.scale[outside], intervals.squared[outside]
    curvatures = np.concatenate([np.zeros(len(wide)), np.where(squared, 2 * scale, 0.0)])
    quadratic = (
        sparse.csc_array((size, size))
        if problem.quadratic is None
        else sparse.csc_array(_thinned(problem.quadratic + problem.quadratic.T))
    )
    hessian = sparse.csc_array(
        sparse.block_diag([quadratic, sparse.diags_array(curvatures)]) / size
    )
    hessian.eliminate_zeros()
    likelihood = problem.likelihood
    return StandardForm(
        size=size,
        hessian=hessian,
        cost=np.concatenate([problem.linear, np.zeros(len(wide)), np.where(squared, 0.0, scale)]),
        matrix=sparse.csc_array(sparse.hstack([body, slacks])),
        target=size * np.append(1.0, np.where(intervals.low < intervals.high, 0.0, intervals.low)),
        lower=size * np.concatenate([np.zeros(size), intervals.low[wide], np.zeros(len(outside))]),
        upper=size
        * np.concatenate([problem.cap, intervals.high[wide], np.full(len(outside), np.inf)]),
        likelihood=likelihood and Likelihood(likelihood.matrix, size * likelihood.scale),
        entropy=problem.divergence,
        start=size * problem.start,
    )


def _thinned(hessian: Floats) -> Floats:
    """Without the entries that are rounding beside their diagonal, which slow a sparse solver."""
    roots = np.sqrt(np.abs(hessian.diagonal()))
    return np.where(np.abs(hessian) > 1e-12 * np.outer(roots, roots), hessian, 0.0)
