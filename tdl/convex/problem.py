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

    `rows=None` stands for every row.
    """

    block: Callable[[Ints | None, Ints], Floats]


@dataclass(frozen=True, eq=False)
class Loss:
    """The sum over rows of scale * max(|matrix @ w - target| - epsilon, 0) ** power."""

    matrix: Floats
    target: Floats
    scale: Floats
    epsilon: float = 0.0
    power: Literal[1, 2] = 1


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Minus the sum over rows of scale * log(matrix @ w). Each row's largest entry is 1."""

    matrix: Floats
    scale: Floats


@dataclass(frozen=True, eq=False)
class Band:
    """low <= matrix @ w <= high. A side may be infinite, and the sides may be equal.

    A `firm` band is never widened in the search for the least widening that is feasible.
    """

    matrix: Matrix
    low: Floats
    high: Floats
    firm: bool = False


@dataclass(frozen=True, eq=False)
class Problem:
    """`start` is w0: positive, adding to 1. `warm` says that it is already near the optimum."""

    start: Floats
    quadratic: Quadratic | None = None
    losses: tuple[Loss, ...] = ()
    likelihood: Likelihood | None = None
    divergence: float = 0.0
    bands: tuple[Band, ...] = ()
    cap: Floats | None = None
    constant: float = 0.0
    warm: bool = False
