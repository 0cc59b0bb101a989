"""The one convex problem that every spec compiles to.

minimise   w'Qw + sum of loss_b(A_b w - y_b) - sum of u_i log(L_i w) + t KL(w, w0) + constant
over       w >= 0, sum(w) = 1, w <= cap, low <= Cw <= high
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from tdl.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "Floats | csr_array"


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Q, positive semidefinite, on demand: `block(rows, columns)` is that part of it.

    Q is (n, n), and a block is (len(rows), len(columns)). `rows=None` stands for every row:

        Quadratic(lambda rows, columns: Q[:, columns] if rows is None else Q[np.ix_(rows, columns)])
    """

    block: Callable[[Ints | None, Ints], Floats]


@dataclass(frozen=True, eq=False)
class Loss:
    """The sum over rows of scale * max(|matrix @ w - target| - epsilon, 0) ** power.

    `matrix` is (r, n), and `target` and `scale` are (r,).
    """

    matrix: Floats
    target: Floats
    scale: Floats
    epsilon: float = 0.0
    power: Literal[1, 2] = 1


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Minus the sum over rows of scale * log(matrix @ w).

    `matrix` (rows, n) holds each component's density at each row of the table, scaled so that a
    row's largest is 1. `scale` is (rows,).
    """

    matrix: Floats
    scale: Floats


@dataclass(frozen=True, eq=False)
class Band:
    """low <= matrix @ w <= high. A side may be infinite, and the sides may be equal.

    `matrix` is (r, n), and `low` and `high` are (r,).
    A `firm` band is never widened in the search for the least widening that is feasible.
    """

    matrix: Matrix
    low: Floats
    high: Floats
    firm: bool = False


@dataclass(frozen=True, eq=False)
class Problem:
    """The terms of the problem above, in n weights. For example, the best match to some targets:

        Problem(start, losses=(Loss(matrix, targets, scale=np.ones(len(targets))),))

    `start` (n,) is w0: positive, adding to 1. `warm` says that it is already near the optimum.
    `divergence` is t, and `cap` is (n,).
    """

    start: Floats
    quadratic: Quadratic | None = None
    losses: tuple[Loss, ...] = ()
    likelihood: Likelihood | None = None
    divergence: float = 0.0
    bands: tuple[Band, ...] = ()
    cap: Floats | None = None
    constant: float = 0.0
    warm: bool = False
