"""What every backend must do. The duality gap judges its answers, so no other solver is needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from tdl.convex.backend import ALL_TERMS, Backend, ProblemTerm, consult
from tdl.convex.problem import Band, Likelihood, Loss, Problem, Quadratic
from tdl.convex.simplex import repair
from tdl.convex.solve import solve
from tdl.convex.subproblem import PrimalDual, Subproblem
from tdl.testing.cases import Cases, expect, seeded

WEIGHTS, FUNCTIONS = 12, 20
# The core mends the last digits, so a backend's own answer need only be this near.
ACCURACY = 1e-4


@dataclass(frozen=True)
class _Watched:
    """A backend whose answers are judged before the core can mend them."""

    backend: Backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)

    def solve(self, problem: Subproblem) -> PrimalDual:
        answer = consult(self.backend, problem)
        weights = repair(answer.weights, problem.cap)
        off = np.abs(weights - answer.weights).max()
        expect(off <= ACCURACY, f"its weights are {off:.1e} from being feasible")
        verdict = problem.assess(PrimalDual(weights, answer.multipliers))
        expect(
            verdict.gap <= 10 * ACCURACY * max(1, abs(verdict.objective)),
            f"its answer has a duality gap of {verdict.gap:.1e}: either the weights are not "
            "optimal, or the multipliers are wrong, perhaps in sign",
        )
        return answer


def available(backend: Backend, cases: Cases) -> None:
    """It can run here, and declares terms that exist."""
    expect(not (reason := backend.unavailable()), f"it cannot run: {reason}")
    known = backend.terms and backend.terms <= ALL_TERMS
    expect(known, f"`terms` must be a frozenset of some of {sorted(ALL_TERMS)}")


def absolute_loss(backend: Backend, cases: Cases) -> None:
    _solves(backend, _problem(losses=(_loss(), replace(_loss(), epsilon=0.02))))


def bands_and_caps(backend: Backend, cases: Cases) -> None:
    _solves(backend, _problem(losses=(_loss(),), bands=(_band(),), cap=np.full(WEIGHTS, 0.15)))


def norm_and_squared_loss(backend: Backend, cases: Cases) -> None:
    gram = _loss().matrix.T @ _loss().matrix / FUNCTIONS
    norm = Quadratic(lambda rows, columns: gram[slice(None) if rows is None else rows][:, columns])
    _solves(backend, _problem(quadratic=norm, losses=(replace(_loss(), power=2, epsilon=0.01),)))


def likelihood(backend: Backend, cases: Cases) -> None:
    matrix = _loss().matrix ** 4
    term = Likelihood(matrix / matrix.max(axis=1, keepdims=True), np.full(FUNCTIONS, 1 / FUNCTIONS))
    _solves(backend, _problem(likelihood=term))


def divergence(backend: Backend, cases: Cases) -> None:
    _solves(backend, _problem(divergence=1.0, bands=(_band(),)))


def rules(backend: Backend) -> list[Callable[[Backend, Cases], None]]:
    """One problem of each shape that the backend says that it solves."""
    needs: dict[Callable[[Backend, Cases], None], set[ProblemTerm]] = {
        available: set(),
        absolute_loss: {"linear"},
        bands_and_caps: {"linear"},
        norm_and_squared_loss: {"quadratic"},
        likelihood: {"likelihood"},
        divergence: {"divergence", "linear"},
    }
    return [rule for rule, terms in needs.items() if terms <= set(backend.terms)]


def _solves(backend: Backend, problem: Problem) -> None:
    status = solve(problem, cast(Backend, _Watched(backend))).status
    expect(status == "optimal", f"the solve was {status}")


def _problem(**terms: Any) -> Problem:
    return Problem(np.full(WEIGHTS, 1 / WEIGHTS), **terms)


def _loss() -> Loss:
    rng = seeded()
    matrix, target = rng.random((FUNCTIONS, WEIGHTS)), rng.uniform(0.3, 0.7, FUNCTIONS)
    return Loss(matrix, target, np.full(FUNCTIONS, 1 / FUNCTIONS))


def _band() -> Band:
    """An equation, a range and a one-sided limit, which weights of at most 0.15 can meet."""
    matrix = np.random.default_rng(1).random((3, WEIGHTS))
    values = matrix @ np.linspace(0.5, 1.5, WEIGHTS) / WEIGHTS
    return Band(matrix, values - np.array([0, 0.001, np.inf]), values + np.array([0, 0.001, 0]))
