"""The interior-point method's linear system, factorised on its weights or on its rows.

    (H + diag(diagonal) + A' diag(stiffness) A) x + level = right - A' forces,  sum(x) = total

A solver maps (right, forces, total) to x and A x.
"""

from collections.abc import Callable

import numpy as np

from tdl.api import Floats, gram
from tdl_backends.cholesky import factorise

# Past this many weights, a problem with few rows and no H is factorised on its rows.
WIDE = 2000
Solver = Callable[[Floats, Floats, float], tuple[Floats, Floats]]


def newton_solver(
    hessian: Floats | None, diagonal: Floats, matrix: Floats, stiffness: Floats
) -> Solver:
    """The cheaper of the two factorisations."""
    if hessian is None and len(diagonal) > max(3 * len(matrix), WIDE):
        return _on_rows(diagonal, matrix, np.maximum(stiffness, 1e-100))
    system = gram(matrix, stiffness)
    if hessian is not None:
        system += hessian
    system.flat[:: len(diagonal) + 1] += diagonal
    solve = factorise(system)
    spread = solve(np.ones(len(diagonal)))

    def solver(right: Floats, forces: Floats, total: float) -> tuple[Floats, Floats]:
        step = solve(right - forces @ matrix)
        step += spread * ((total - step.sum()) / spread.sum())
        return step, matrix @ step

    return solver


def _on_rows(diagonal: Floats, matrix: Floats, stiffness: Floats) -> Solver:
    """The normal equations of linear programming, in each row's force and the level."""
    rows, give = np.vstack([matrix, np.ones(len(diagonal))]), np.append(1 / stiffness, 0.0)
    solve = factorise(gram(rows.T, 1 / diagonal) + np.diag(give))

    def solver(right: Floats, forces: Floats, total: float) -> tuple[Floats, Floats]:
        step, added = right / diagonal, np.zeros(len(rows))
        wanted = np.append(-forces / stiffness, total)
        for _ in range(2):  # the second pass recovers what rounding lost
            more = solve(rows @ step - wanted - give * added)
            step, added = step - (more @ rows) / diagonal, added + more
        return step, (wanted + give * added)[:-1]

    return solver
