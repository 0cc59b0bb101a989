"""The default backend, which needs nothing beyond NumPy and SciPy."""

from dataclasses import dataclass
from typing import ClassVar

from tdl.api import ALL_TERMS, PrimalDual, ProblemTerm, Subproblem
from tdl_backends.dual_newton import dual_newton
from tdl_backends.interior_point import interior_point

# Up to this many weights, the interior-point method is as quick as the dual one.
FEW_WEIGHTS = 100


@dataclass(frozen=True)
class Native:
    """A dense interior-point method, and Newton's method on the dual for a divergence."""

    name: ClassVar[str] = "native"
    terms: ClassVar[frozenset[ProblemTerm]] = ALL_TERMS
    accepts_presolved: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True

    @staticmethod
    def unavailable() -> str | None:
        return None

    def solve(self, problem: Subproblem) -> PrimalDual:
        """The dual has a variable for each row, so it suits many weights and few rows."""
        rows, columns = problem.matrix.shape
        separable = problem.quadratic is None and problem.likelihood is None
        if problem.divergence and separable and columns > max(2 * rows, FEW_WEIGHTS):
            return dual_newton(problem)
        return interior_point(problem)
