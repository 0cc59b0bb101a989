"""Every backend against the problem written literally in cvxpy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convex.instances import (
    banded,
    capped,
    categorical,
    hyperkernel,
    literal,
    support_vectors,
    tailored,
    totals,
)
from tdl.convex.problem import Band, Problem
from tdl.convex.solve import solve
from tdl_backends.cvxpy import Cvxpy
from tdl_backends.native import Native
from tdl_backends.pyomo import Ipopt, Pyomo
from tdl_backends.scs import Scs


def every_term():
    problem = capped(support_vectors(40, functions=12), 0.3)
    return replace(
        problem,
        losses=problem.losses + support_vectors(40, functions=8, epsilon=0.01, power=2).losses,
        likelihood=hyperkernel(15, 40).likelihood,
        divergence=0.01,
        bands=banded(support_vectors(40, functions=10), 0.06).bands,
        constant=-2.0,
    )


def extreme_totals():
    """One level has no mass at all, and the other totals are lower limits."""
    problem = totals(120, variables=2)
    band = problem.bands[0]
    empty = Band(band.matrix[:1], np.zeros(1), np.zeros(1))
    return replace(problem, bands=(empty, Band(band.matrix[5:], band.low[5:], np.full(5, np.inf))))


CASES = {
    "abs": lambda: support_vectors(),
    "squared": lambda: support_vectors(power=2),
    "insensitive": lambda: support_vectors(epsilon=0.01),
    "insensitive squared": lambda: support_vectors(epsilon=0.01, power=2),
    "bands": lambda: banded(support_vectors(), 0.05),
    "singular norm": lambda: replace(support_vectors(200, columns=1), losses=()),
    "caps": lambda: capped(support_vectors(160, functions=10), 0.6),
    "hyperkernel": lambda: hyperkernel(),
    "narrow hyperkernel": lambda: hyperkernel(30, 300, width=0.02),
    "tall likelihood": lambda: hyperkernel(300, 40),
    "tailored": lambda: tailored(1300, 6, 250),
    "totals": lambda: totals(200),
    "loose totals": lambda: totals(200, within=0.01),
    "capped totals": lambda: capped(totals(200), 0.55),
    "extreme totals": extreme_totals,
    "divergence and loss": lambda: replace(support_vectors(), quadratic=None, divergence=0.01),
    "every term": every_term,
}


@cache
def oracle(case):
    problem = CASES[case]()
    return problem, *literal(problem)


def assert_feasible(problem, weights):
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-12)
    assert problem.cap is None or (weights <= problem.cap + 1e-15).all()
    for band in problem.bands:
        values = band.matrix @ weights
        assert (values >= band.low - 1e-8).all() and (values <= band.high + 1e-8).all()


def assert_agrees(case, backend):
    problem, weights, objective = oracle(case)
    solution = solve(problem, backend)
    assert solution.status == "optimal" and solution.gap <= 1e-6
    assert solution.objective == pytest.approx(objective, rel=1e-5)
    assert_feasible(problem, solution.weights)
    # The columns of Q are the kernels, so Q @ w is the density at their centres.
    size = len(weights)
    kernels = problem.quadratic.block(None, np.arange(size)) if problem.quadratic else np.eye(size)
    density = kernels @ weights
    assert np.abs(kernels @ solution.weights - density).max() <= 1e-3 * density.max()


@pytest.mark.parametrize("backend", [Native(), Scs(), Cvxpy()], ids=lambda b: b.name)
@pytest.mark.parametrize("case", CASES)
def test_a_backend_meets_the_literal_optimum(case, backend):
    assert_agrees(case, backend)


# Each round starts a program, so these few cases hold every term and kind of row between them.
@pytest.mark.parametrize(
    "case", ["abs", "insensitive", "hyperkernel", "extreme totals", "every term"]
)
def test_ipopt_meets_the_literal_optimum(case):
    assert_agrees(case, Ipopt())


@pytest.mark.parametrize(
    "backend", [Pyomo(), Pyomo("highs"), Cvxpy("OSQP"), Cvxpy("highs"), Cvxpy("SCS")], ids=repr
)
@pytest.mark.parametrize("case", ["abs", "squared", "bands"])
def test_a_named_solver_meets_the_literal_optimum(case, backend):
    assert_agrees(case, backend)


@st.composite
def problems(draw):
    seed, size = draw(st.integers(0, 999)), draw(st.sampled_from([2, 3, 10, 50, 170]))
    problem = support_vectors(
        size,
        columns=draw(st.integers(1, 4)),
        functions=draw(st.sampled_from([1, 5, 30])),
        width=draw(st.sampled_from([0.05, 0.5, 3.0])),
        seed=seed,
        epsilon=draw(st.sampled_from([0.0, 0.02])),
        power=draw(st.sampled_from([1, 2])),
        coefficient=draw(st.sampled_from([0.01, 1.0, 100.0])),
    )
    if draw(st.booleans()):
        problem = replace(problem, quadratic=None)
    if draw(st.booleans()):
        problem = replace(problem, likelihood=hyperkernel(12, size, seed=seed, width=1).likelihood)
    if draw(st.booleans()):
        problem = capped(problem, draw(st.sampled_from([0.1, 0.5, 0.9])))
    if draw(st.booleans()):
        matrix = np.random.default_rng(seed).random((3, size))
        middle, within = matrix @ problem.start, draw(st.sampled_from([0.0, 0.01]))
        problem = replace(problem, bands=(Band(matrix, middle - within, middle + within),))
    return replace(problem, divergence=draw(st.sampled_from([0.0, 0.0, 0.05])))


@settings(max_examples=80)
@given(problems(), st.sampled_from([Native(), Native(), Scs(), Cvxpy()]))
def test_any_mix_of_terms_meets_the_literal_optimum(problem, backend):
    solution = solve(problem, backend)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(literal(problem)[1], rel=1e-5, abs=1e-7)
    assert_feasible(problem, solution.weights)


@pytest.mark.parametrize(
    "problem",
    [categorical(1500, cells=7), categorical(1500, cells=30), tailored(1500, relative=True)],
    ids=["repeated rows", "all rows on kinks", "uneven scales"],
)
def test_folding_many_rows_loses_nothing(problem):
    solution = solve(problem, Native())
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(literal(problem)[1], rel=1e-5)


SCOUTED = {
    "abs": lambda: support_vectors(320, functions=80),
    "steep abs": lambda: support_vectors(320, functions=80, width=1.0, coefficient=100.0),
    "squared": lambda: support_vectors(320, columns=6, power=2),
    "insensitive": lambda: support_vectors(320, width=0.3, epsilon=0.01),
    "insensitive squared": lambda: support_vectors(320, epsilon=0.01, power=2),
    "bands": lambda: banded(support_vectors(320), 0.03),
    "many rows": lambda: tailored(1300, 80, 250),
}


@pytest.mark.parametrize("case", SCOUTED)
def test_the_presolved_answer_is_the_one_that_the_loop_finds_alone(case, monkeypatch):
    problem = SCOUTED[case]()
    presolved, through_cvxpy = solve(problem, Native()), solve(problem, Cvxpy())
    monkeypatch.setattr("tdl.convex.solve._worth_presolving", lambda whole: False)
    alone = solve(problem, Native())
    assert presolved.rounds < alone.rounds and through_cvxpy.rounds >= 1
    for solution in (presolved, through_cvxpy):
        assert solution.status == "optimal"
        assert solution.objective == pytest.approx(alone.objective, rel=2e-6)
        assert_feasible(problem, solution.weights)


def test_the_loop_carries_on_where_the_presolve_stops(monkeypatch):
    problem = SCOUTED["abs"]()
    monkeypatch.setattr("tdl.convex.active_set_newton.MOST_STEPS", 2)
    solution = solve(problem, Native())
    assert solution.status == "optimal" and solution.rounds
    assert solution.objective == pytest.approx(literal(problem)[1], rel=1e-5)


def test_a_small_cache_of_kernel_columns_changes_nothing(monkeypatch):
    problem = SCOUTED["abs"]()
    expected = solve(problem, Native()).objective
    monkeypatch.setattr("tdl.convex.master.CACHE_ENTRIES", 10 * len(problem.start))
    assert solve(problem, Native()).objective == pytest.approx(expected, rel=2e-6)


def test_idle_weights_are_exactly_zero():
    problem, weights, _ = oracle("hyperkernel")
    assert np.array_equal(solve(problem, Native()).weights > 0, weights > 1e-5)


def test_a_total_of_zero_empties_its_rows_exactly():
    problem = extreme_totals()
    assert problem.bands[0].matrix @ solve(problem, Native()).weights == 0


def test_bands_alone_are_met():
    problem = replace(banded(support_vectors(300), 0.04), quadratic=None)
    solution = solve(problem, Native())
    assert (solution.status, solution.objective) == ("optimal", 0.0)
    assert_feasible(problem, solution.weights)


def test_a_perfect_fit_is_optimal():
    problem = replace(support_vectors(300, functions=5, width=0.1), quadratic=None)
    solution = solve(problem, Native())
    assert solution.status == "optimal" and solution.objective < 1e-10


def test_an_objective_that_crosses_zero_is_optimal():
    problem, _, objective = oracle("hyperkernel")
    solution = solve(replace(problem, constant=-objective), Native())
    assert solution.status == "optimal" and abs(solution.objective) < 1e-7


def test_many_totals_agree_with_raking():
    problem = totals(30_000, variables=4, levels=20)
    band, raked = problem.bands[0], problem.start.copy()
    for sweep in range(400):
        rows = slice(20 * (sweep % 4), 20 * (sweep % 4 + 1))
        raked *= band.matrix[rows].T @ (band.low[rows] / (band.matrix[rows] @ raked))
    assert solve(problem, Native()).weights == pytest.approx(raked, rel=1e-4)


def test_the_kernel_matrix_is_never_formed():
    problem, asked = support_vectors(4000, functions=20, width=1.0), []

    def block(rows, columns):
        asked.append(len(columns))
        return problem.quadratic.block(rows, columns)

    counted = Problem(problem.start, replace(problem.quadratic, block=block), problem.losses)
    assert solve(counted, Native()).status == "optimal"
    assert max(asked) < 800
