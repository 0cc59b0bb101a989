"""Conflicting bands, and the least widening that reconciles them."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from convex.instances import banded, capped, support_vectors, totals, uniform
from tdl.convex.feasibility import BandConflictError, least_widening
from tdl.convex.problem import Band, Problem
from tdl.convex.solve import solve
from tdl_backends.cvxpy import Cvxpy
from tdl_backends.native import Native
from tdl_backends.pyomo import Ipopt
from tdl_backends.scs import Scs


def literal_widening(problem):
    size, rows, ends = len(problem.start), [], []
    for band in problem.bands:
        give = np.full((len(band.low), 1), 0.0 if band.firm else -1.0)
        rows += [np.hstack([band.matrix, give]), np.hstack([-band.matrix, give])]
        ends += [band.high, -band.low]
    caps = [None] * size if problem.cap is None else problem.cap
    last = np.eye(size + 1)[-1]
    bounds = [(0, cap) for cap in [*caps, None]]
    result = linprog(last, np.vstack(rows), np.concatenate(ends), [1 - last], [1], bounds)
    return result.fun if result.success else np.inf


def share(index, value, firm=False):
    return Band(np.eye(3)[[index]], np.array([value]), np.array([value]), firm)


@pytest.mark.parametrize("backend", [Native(), Scs(), Cvxpy(), Ipopt()], ids=lambda b: b.name)
def test_a_conflict_gives_the_least_widening_and_that_works(backend):
    problem = banded(support_vectors(), 0.001)
    with pytest.raises(BandConflictError) as caught:
        solve(problem, backend)
    amount = caught.value.widening.amount
    assert amount == pytest.approx(literal_widening(problem), rel=1e-5)
    assert solve(banded(support_vectors(), 0.001 + 1.001 * amount), backend).status == "optimal"


def test_a_conflict_is_found_among_many_kernels():
    problem = banded(support_vectors(400, width=1.5), 0.001)
    with pytest.raises(BandConflictError) as caught:
        solve(problem, Native())
    assert caught.value.widening.amount == pytest.approx(literal_widening(problem), rel=1e-5)


@pytest.mark.parametrize("within", [0.0, 0.3])
def test_thousands_of_capped_weights_move_in_one_round(within):
    problem = capped(banded(support_vectors(2500, functions=12, width=1.5), within), 0.5)
    expected = literal_widening(problem)
    assert least_widening(problem, Native()).amount == pytest.approx(expected, rel=1e-5, abs=1e-8)


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 4, 30, 400]),
    st.sampled_from([0.0, 0.02, 0.3]),
    st.sampled_from([None, 0.5, 1.0]),
    st.booleans(),
)
def test_the_widening_is_the_linear_programmes(seed, size, within, nu, firm):
    problem = banded(support_vectors(size, functions=12, seed=seed), within)
    if firm:
        extra = banded(support_vectors(size, functions=3, seed=seed), 0.1).bands[0]
        problem = replace(problem, bands=(*problem.bands, replace(extra, firm=True)))
    problem = capped(problem, nu) if nu else problem
    expected = literal_widening(problem)
    assert least_widening(problem, Native()).amount == pytest.approx(expected, rel=1e-5, abs=1e-8)


def test_the_multipliers_blame_only_the_conflicting_totals():
    problem = totals(5000)
    target = problem.bands[0].low + 0.02 * (np.arange(20) == 7)
    with pytest.raises(BandConflictError) as caught:
        solve(replace(problem, bands=(Band(problem.bands[0].matrix, target, target),)), Native())
    widening = pickle.loads(pickle.dumps(caught.value)).widening
    assert widening.amount == pytest.approx(0.02 / 5)
    assert widening.multipliers[0] == pytest.approx(-0.2 * (np.arange(20) // 5 == 1), abs=1e-6)


def test_a_firm_band_is_not_widened():
    problem = Problem(uniform(3), bands=(share(0, 0.7, firm=True), share(1, 0.5)))
    widening = least_widening(problem, Native())
    assert widening.amount == pytest.approx(0.2)
    assert widening.weights == pytest.approx([0.7, 0.3, 0.0], abs=1e-7)


def test_conflicting_firm_bands_cannot_be_widened():
    bands = (share(0, 0.7, firm=True), share(1, 0.5, firm=True), share(2, 0.0))
    widening = least_widening(Problem(uniform(3), bands=bands), Native())
    assert widening.amount == np.inf
    assert [bool(part.any()) for part in widening.multipliers] == [True, True, False]


@pytest.mark.parametrize(
    ("problem", "amount"),
    [
        (capped(Problem(uniform(3), bands=(share(0, 0.5),)), 1.0), 1 / 6),
        (Problem(uniform(3), bands=tuple(share(index, 0.0) for index in range(3))), 1 / 3),
        (Problem(uniform(3), bands=(share(0, 1.0), share(1, 0.2))), 0.1),
        (Problem(uniform(3), bands=(Band(np.zeros((1, 3)), np.ones(1), np.ones(1)),)), 1.0),
    ],
)
def test_bands_are_checked_when_the_weights_have_no_choice(problem, amount):
    with pytest.raises(BandConflictError) as caught:
        solve(problem, Native())
    assert caught.value.widening.amount == pytest.approx(amount)
