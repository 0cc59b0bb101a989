"""SCS, called directly."""

import signal
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tdl.api import (
    ALL_TERMS,
    Floats,
    PrimalDual,
    ProblemTerm,
    StandardForm,
    Subproblem,
    option,
    standard_form,
)
from tdl_backends.extras import lacking
from tdl_backends.interrupts import interruptibly

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Scs:
    """SCS, the first-order conic solver."""

    name: ClassVar[str] = "scs"
    terms: ClassVar[frozenset[ProblemTerm]] = ALL_TERMS

    iterations: int = option(5000, doc="The most iterations in each round.", least=1)

    @staticmethod
    def unavailable() -> str | None:
        return lacking("scs", "all")

    def solve(self, problem: Subproblem) -> PrimalDual:
        import scs
        from scipy import sparse

        form = standard_form(problem)
        variables = len(form.cost)
        cones, cone_sides, prices = _exponential_cones(form)
        identity = sparse.eye_array(variables, format="csr")
        floors, ceilings = np.isfinite(form.lower), np.isfinite(form.upper)
        linear = sparse.vstack([form.matrix, -identity[floors], identity[ceilings]])
        width = cones.shape[1]
        data = {
            "P": _padded(sparse.triu(form.hessian), width, width).tocsc(),
            "A": sparse.csc_array(sparse.vstack([_padded(linear, linear.shape[0], width), cones])),
            "b": np.concatenate(
                [form.target, -form.lower[floors], form.upper[ceilings], cone_sides]
            ),
            "c": np.concatenate([form.cost, prices]),
        }
        equations = len(form.target)
        cone = {"z": equations, "l": linear.shape[0] - equations, "ep": len(prices)}
        accuracy = max(problem.tolerance, 1e-9)
        settings = {"eps_abs": accuracy, "eps_rel": accuracy, "max_iters": self.iterations}
        solver = interruptibly(lambda: scs.SCS(data, cone, verbose=False, **settings))
        result = interruptibly(solver.solve)
        if result["info"]["status_val"] == scs.SIGINT:
            signal.raise_signal(signal.SIGINT)
        return form.answer(result["x"], result["y"][:equations])


def _padded(matrix: Any, rows: int, columns: int) -> "csr_array":
    """`matrix` in the top left corner of a larger matrix of zeros."""
    from scipy import sparse

    entries = sparse.coo_array(matrix)
    return sparse.csr_array((entries.data, (entries.row, entries.col)), shape=(rows, columns))


def _exponential_cones(form: StandardForm) -> tuple["csr_array", Floats, Floats]:
    """A and b for b - Ax in the cones, and the cost of the variable t that each cone adds.

    SCS's cone holds (t, y, z) when t <= y log(z / y). A likelihood row is (t, 1, row @ v), and an
    entropy is (t, v, start).
    """
    from scipy import sparse

    size = form.size
    entries = form.likelihood.matrix if form.likelihood else np.zeros((0, size))
    scales = form.likelihood.scale if form.likelihood else np.zeros(0)
    logs, entropies = len(scales), size if form.entropy else 0
    count = logs + entropies
    # Scaling a row only shifts its logarithm, and SCS is far quicker with values near 1.
    entries = entries / entries.sum(axis=1, keepdims=True)
    first = sparse.eye_array(count, len(form.cost) + count, k=len(form.cost))
    second = sparse.vstack([sparse.csr_array((logs, size)), sparse.eye_array(size).tocsr()])
    second, third = _padded(second, logs + size, first.shape[1]), _padded(entries, *first.shape)
    sides = np.zeros((count, 3))
    sides[:logs, 1], sides[logs:, 2] = 1.0, form.start[:entropies]
    by_cone = np.arange(3 * count).reshape(3, count).T.ravel()
    matrix = -sparse.csr_array(sparse.vstack([first, second[:count], third]))[by_cone]
    return matrix, sides.ravel(), -np.concatenate([scales, np.full(entropies, form.entropy)])
