"""The contract of a backend, and the guarded call through which the core uses one."""

import threading
from contextlib import nullcontext
from typing import ClassVar, Literal, Protocol, TypeAlias, get_args, runtime_checkable

import numpy as np

from tdl.convex.problem import Problem
from tdl.convex.subproblem import PrimalDual, Subproblem
from tdl.errors import SolverError, SpecError, TdlError

ProblemTerm: TypeAlias = Literal["linear", "quadratic", "likelihood", "divergence"]

ALL_TERMS: frozenset[ProblemTerm] = frozenset(get_args(ProblemTerm))
QP_TERMS: frozenset[ProblemTerm] = frozenset({"linear", "quadratic"})

_SPELLINGS: dict[ProblemTerm, str] = {
    "linear": "absolute losses and constraints",
    "quadratic": "norm and squared losses",
    "likelihood": "nll",
    "divergence": "divergence",
}
_ONE_AT_A_TIME = threading.RLock()


@runtime_checkable
class Backend(Protocol):
    """A frozen dataclass, whose fields are its options, that hands problems to one solver.

    On a large problem the core first presolves, by its own active-set Newton method. A backend
    that declares `accepts_presolved: ClassVar[bool] = True` is not called when that point is
    already verified as optimal. Any other always solves, and its weights are the ones kept.

    `solve` is called on several threads at once only if the backend declares `thread_safe = True`.
    """

    name: ClassVar[str]

    @property
    def terms(self) -> frozenset[ProblemTerm]:
        """The terms that it solves: a class attribute, unless they depend on an option."""

    @staticmethod
    def unavailable() -> str | None:
        """Why it cannot run here, or None. This is cheap, and imports no solver."""

    def solve(self, problem: Subproblem) -> PrimalDual:
        """Its best answer, converged or not, for the core to verify. With none, it raises."""


def is_thread_safe(backend: Backend) -> bool:
    return bool(getattr(backend, "thread_safe", False))


def terms_of(problem: Problem) -> set[ProblemTerm]:
    """The terms that a backend needs for `problem`."""
    powers = {loss.power for loss in problem.losses}
    present: dict[ProblemTerm, bool] = {
        "linear": 1 in powers or bool(problem.bands),
        "quadratic": 2 in powers or problem.quadratic is not None,
        "likelihood": problem.likelihood is not None,
        "divergence": problem.divergence > 0,
    }
    return {term for term, found in present.items() if found}


def require(backend: Backend, terms: set[ProblemTerm]) -> None:
    """Refuse a backend that cannot run, or that lacks one of `terms`."""
    if reason := backend.unavailable():
        raise SolverError(f"the backend {backend.name} cannot run: {reason}")
    if lacking := sorted(terms - backend.terms):
        raise SpecError(
            f"the backend {backend.name}, with these options, cannot solve "
            + " or ".join(_SPELLINGS[term] for term in lacking),
            hint="the default backend solves every term",
        )


def consult(backend: Backend, problem: Subproblem) -> PrimalDual:
    """The backend's answer, known to be finite and of the right shape, and nothing more."""
    try:
        with nullcontext() if is_thread_safe(backend) else _ONE_AT_A_TIME:
            answer = backend.solve(problem)
        weights = np.asarray(answer.weights, dtype=float)
        multipliers = np.asarray(answer.multipliers, dtype=float)
    except TdlError:
        raise
    except Exception as error:
        raise SolverError(
            f"the backend {backend.name} failed: {type(error).__name__}: {error}"
        ) from error
    if (multipliers.shape, weights.shape) != tuple((size,) for size in problem.matrix.shape):
        raise SolverError(
            f"the backend {backend.name} returned {weights.size} weights and {multipliers.size} "
            f"multipliers for {len(problem.cap)} columns and {len(problem.intervals)} rows"
        )
    if not (np.isfinite(weights).all() and np.isfinite(multipliers).all()):
        raise SolverError(f"the backend {backend.name} returned NaN or infinite values")
    return PrimalDual(weights, multipliers)
