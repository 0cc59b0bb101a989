"""The core believes its own check and not the backend."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convex.instances import banded, capped, hyperkernel, literal, support_vectors, uniform
from tdl.api import ALL_TERMS, QP_TERMS, Backend, PrimalDual, standard_form
from tdl.convex.master import assemble
from tdl.convex.problem import Problem
from tdl.convex.simplex import cheapest, project, repair, tilt
from tdl.convex.solve import solve
from tdl.errors import SolverError, SpecError
from tdl.progress import listening
from tdl_backends import tdl_backends
from tdl_backends.cvxpy import Cvxpy
from tdl_backends.native import Native
from tdl_backends.pyomo import Pyomo


@dataclass(frozen=True)
class Faulty:
    """The native backend, with its answer passed through `fault`."""

    name: ClassVar[str] = "faulty"
    terms: ClassVar = ALL_TERMS
    fault: Callable

    @staticmethod
    def unavailable():
        return None

    def solve(self, problem):
        return self.fault(Native().solve(problem))


@dataclass(frozen=True)
class Highs:
    """What an outsider writes: a linear programme from the standard form."""

    name: ClassVar[str] = "highs"
    terms: ClassVar = QP_TERMS - {"quadratic"}

    @staticmethod
    def unavailable():
        return None

    def solve(self, problem):
        from scipy.optimize import linprog

        form = standard_form(problem)
        bounds = np.column_stack([form.lower, form.upper])
        result = linprog(form.cost, A_eq=form.matrix, b_eq=form.target, bounds=bounds)
        return form.answer(result.x, -result.eqlin.marginals)


def crash(answer):
    raise MemoryError("out of room")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (crash, "faulty failed: MemoryError: out of room"),
        (lambda answer: None, "faulty failed"),
        (lambda answer: replace(answer, weights=answer.weights * np.nan), "NaN"),
        (lambda answer: replace(answer, multipliers=answer.multipliers + np.inf), "infinite"),
        (lambda answer: replace(answer, weights=answer.weights[1:]), "59 weights"),
        (lambda answer: replace(answer, weights=np.eye(60)[0]), "passed verification"),
        (
            lambda answer: PrimalDual(0 * answer.weights, 0 * answer.multipliers),
            "passed verification",
        ),
    ],
)
def test_a_faulty_backend_is_an_error(fault, message):
    with pytest.raises(SolverError, match=message):
        solve(support_vectors(), Faulty(fault))


def test_the_presolve_does_not_cover_for_a_faulty_backend():
    liar = Faulty(lambda answer: replace(answer, weights=np.eye(len(answer.weights))[0]))
    with pytest.raises(SolverError, match="passed verification"):
        solve(support_vectors(320, functions=100), liar)


def test_a_working_set_that_heads_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("tdl.convex.working_set.MOST_COLUMNS", 300)
    with pytest.raises(SolverError, match="limit is 300"):
        solve(replace(support_vectors(2000, columns=10), losses=()), Native())


def test_a_lying_backend_cannot_make_bands_conflict():
    liar = Faulty(lambda answer: replace(answer, weights=np.eye(len(answer.weights))[0]))
    with pytest.raises(SolverError):
        solve(banded(support_vectors(), 0.05), liar)


def test_a_rough_answer_is_polished():
    noise = 1e-6 * np.random.default_rng(0).standard_normal(60)
    rough = Faulty(lambda answer: replace(answer, weights=answer.weights + noise))
    solution, exact = solve(support_vectors(), rough), solve(support_vectors(), Native())
    assert solution.status == "optimal"
    assert solution.weights == pytest.approx(exact.weights, abs=1e-6)


def test_an_unmet_gap_is_reported(monkeypatch):
    monkeypatch.setattr("tdl.convex.polish.NEWTON_STEPS", 0)
    rough = Faulty(lambda answer: replace(answer, weights=answer.weights + 1e-6))
    problem = support_vectors()
    solution = solve(problem, rough)
    assert solution.status == "inaccurate"
    assert 0 < solution.objective - literal(problem)[1] <= solution.gap * solution.objective


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([0.0, 0.1]), st.sampled_from([1, 2]))
def test_the_bound_holds_for_any_weights_and_multipliers(seed, divergence, power):
    problem = capped(support_vectors(12, functions=6, epsilon=0.01, power=power, seed=seed), 0.5)
    problem = replace(problem, divergence=divergence, likelihood=hyperkernel(5, 12).likelihood)
    whole, rng = assemble(problem), np.random.default_rng(seed)
    weights = repair(0.1 * rng.dirichlet(np.ones(12)) + 0.9 * literal(problem)[0], problem.cap)
    judged = whole.terms.assess(PrimalDual(weights, rng.normal(0, 0.1, 6)), whole.product(weights))
    assert judged.bound <= literal(problem)[1] <= judged.objective


@settings(max_examples=50)
@given(st.integers(0, 999), st.integers(1, 20), st.sampled_from([1.0, 1.5, np.inf]))
def test_each_simplex_minimiser_beats_other_members(seed, size, slack):
    rng = np.random.default_rng(seed)
    point, cap = rng.normal(size=size), slack * rng.dirichlet(np.ones(size))
    nearest, vertex = project(point, cap), cheapest(point, cap)
    tilted, minimum = tilt(point, uniform(size), cap)
    for member in (nearest, vertex, tilted, repair(rng.normal(size=size), cap)):
        assert member.sum() == pytest.approx(1) and (member >= 0).all() and (member <= cap).all()
        assert np.linalg.norm(nearest - point) <= np.linalg.norm(member - point) + 1e-9
        assert point @ vertex <= point @ member + 1e-9
        assert minimum <= member @ (point + np.log(member * size + 1e-300)) + 1e-9


@pytest.mark.parametrize("problem", [capped(support_vectors(), 1.0), support_vectors(1)])
def test_forced_weights_need_no_solver(problem):
    solution = solve(problem, Faulty(crash))
    assert solution.weights == pytest.approx(problem.start)
    assert (solution.status, solution.rounds) == ("optimal", 0)
    assert solution.objective == pytest.approx(literal(problem)[1])


def test_a_short_backend_on_the_standard_form_works():
    problem = replace(support_vectors(200), quadratic=None)
    assert solve(problem, Highs()).objective == pytest.approx(literal(problem)[1], rel=1e-6)


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        (Highs(), "cannot solve nll or norm"),
        (Cvxpy("OSQP"), "cannot solve nll"),
        (Cvxpy("nonesuch"), "no solver 'nonesuch'"),
    ],
)
def test_an_unsupported_term_is_refused(backend, message):
    with pytest.raises(SpecError, match=message):
        solve(hyperkernel(), backend)


def test_an_unknown_pyomo_solver_is_refused():
    with pytest.raises(SpecError, match="no solver 'nonesuch'"):
        solve(support_vectors(), Pyomo("nonesuch"))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr("tdl_backends.extras.find_spec", lambda name: None)
    with pytest.raises(SolverError, match=r"tdl-density\[cvxpy\]"):
        solve(Problem(uniform(3)), Cvxpy())


def test_a_dense_problem_past_the_limit_is_refused():
    with pytest.raises(SolverError, match="limit is 6,000"):
        solve(replace(support_vectors(7000, functions=2), divergence=1.0), Native())


def test_nan_in_the_problem_is_refused():
    problem = support_vectors()
    problem.losses[0].matrix[3, 4] = np.nan
    with pytest.raises(SolverError, match="holds NaN"):
        solve(problem, Native())


def test_progress_is_announced():
    heard = []
    with listening(lambda stage, done: heard.append((stage, done))):
        solve(support_vectors(300), Native())
    assert len(heard) > 1 and heard[-1] == ("solving", 1.0)


def test_the_built_ins_keep_the_contract_without_importing_a_solver():
    assert all(isinstance(backend(), Backend) for backend in tdl_backends())
    script = (
        "import sys, tdl.api\n"
        "before = set(sys.modules)\n"
        "import tdl_backends\n"
        "[backend.unavailable() for backend in tdl_backends.tdl_backends()]\n"
        "added = {name.split('.')[0] for name in set(sys.modules) - before}\n"
        "print(sorted({'scipy', 'numba', 'scs', 'cvxpy', 'pyomo', 'rattler'} & added))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
