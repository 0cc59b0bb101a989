"""Group counts and means, the deviance and a basis's floor, against their literal formulas."""

import numpy as np
import pandas as pd
import pytest

import tdl
import trees
from strategies import compiled
from tdl.api import Basis, CrossTabs, Goal
from tdl.events.cross_tabs import cell_numbers, column_cells
from tdl.fitting.compiling import compile_problem
from tdl.fitting.drawing import draw_all
from tdl.fitting.fit import fit
from tdl.fitting.plan import make_plan
from tdl.parsing import parse_backend
from tdl.table.loading import load_table
from tdl.table.table import Table
from tdl_touchstones.groups import GroupClass


def table_of(model, count=400):
    weights = np.random.default_rng(0).uniform(0.5, 2, count)
    rows = trees.drawn(model, count)
    return Table(model.columns, rows, weights, count, weights.sum())


@pytest.mark.parametrize(
    "name", ["no rule", "lookup", "chain with gaps", "months", "sum with gaps"]
)
def test_groups_have_exact_totals_and_expectations(name):
    model = trees.tree(name, 1)
    table, (rows, masses) = table_of(model), trees.listed(model)
    groups = GroupClass().draw(table, 40, np.random.default_rng(0))
    values, counts = groups.evaluate(table.values), groups.counts()
    assert 0 < counts.sum() < 40 and np.isin(values[:, counts], (0, 1)).all()
    np.testing.assert_allclose(table.shares @ values[:, ~counts], 0, atol=1e-10)
    means = table.shares @ values
    claimed = groups.variances(table.values, table.shares, means)
    spreads = table.shares @ (values - means) ** 2
    np.testing.assert_allclose(claimed[counts], spreads[counts], atol=1e-12)
    # A mean's variance is raised a little, as a small group's own is a poor estimate.
    assert (spreads < claimed)[~counts].all() and (claimed < 1.1 * spreads + 0.01).all()
    for fast in (False, True):
        with compiled(fast):
            np.testing.assert_allclose(groups.totals(table.values, table.shares), means, atol=1e-12)
    expected = groups.evaluate(rows).T @ masses
    found = groups.expectations(model.components) * model.weights
    np.testing.assert_allclose(found, expected, atol=1e-10)
    np.testing.assert_allclose(
        groups.integrate(model), [expected.sum(axis=1), 0 * means], atol=1e-10
    )


@pytest.mark.parametrize("name", ["real pair", "pair with atoms", "sum with atoms"])
def test_group_means_of_reals_agree_with_a_plain_sample(name):
    model = trees.tree(name, 1)
    groups = GroupClass().draw(table_of(model), 30, np.random.default_rng(0))
    values = groups.evaluate(trees.drawn(model))
    found, errors = groups.integrate(model)
    noise = 5 * values.std(axis=0) / np.sqrt(len(values)) + 1e-4
    assert (np.abs(found - values.mean(axis=0)) <= noise + errors).all() and errors.max() < 0.01


@pytest.mark.parametrize("name", ["no rule", "reals", "days"])
@pytest.mark.parametrize("numbers", [False, True])
def test_cross_tabs_are_products_of_their_lines(name, numbers):
    table = table_of(trees.tree(name, 0))
    rows, shares = table.values, table.shares
    scales = {p: (0.5, 2.0) if c.numeric and numbers else None for p, c in enumerate(table.columns)}
    tabs = CrossTabs.of(table.columns, rows, shares, 400, scales)
    lines = [np.ones((1, len(rows))), *(own.holds(rows[:, p]) for p, own in tabs.cells.items())]
    for position in tabs.numbers:
        lines += [[np.nan_to_num((rows[:, position] - 0.5) / 2), ~np.isnan(rows[:, position])]]
    lines = np.vstack([*lines, np.zeros(len(rows))])
    values = lines[tabs.first] * (
        lines[tabs.second] - tabs.centres[:, None] * lines[tabs.second + 1]
    )
    assert tabs.counts().all() != numbers
    np.testing.assert_allclose((values @ shares)[~tabs.counts()], 0, atol=1e-9)
    np.testing.assert_allclose(tabs.evaluate(rows[:5]), values.T[:5], atol=1e-9)
    for fast in (False, True):
        with compiled(fast):
            np.testing.assert_allclose(tabs.totals(rows, shares), values @ shares, atol=1e-9)
            np.testing.assert_allclose(tabs.totals(rows, None), values.sum(axis=1), atol=1e-7)
            assert not tabs.totals(rows[:0], None).any()
    for position, column in enumerate(table.columns):
        cells = column_cells(column, rows[:, position], shares)
        inside = cells.holds(rows[:, position])
        assert (inside.sum(axis=0) == 1).all()
        np.testing.assert_array_equal(cell_numbers(cells, rows[:, position]), inside.argmax(axis=0))


@pytest.fixture(scope="module")
def planned():
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b", "rare"], 40, p=[0.5, 0.4, 0.1])
    frame = pd.DataFrame({"kind": kind, "x": rng.normal(size=40) + 3 * (kind == "rare")})
    text = (
        "touchstone g = groups(count=25)\nmodel sv_mixture(bandwidth=0.5)\nminimize 3 * deviance(g)"
    )
    plan = make_plan(tdl.parse(text), load_table(None, frame=frame))
    return plan, draw_all(plan, {})[0]


def deviance(plan, counted, expectations):
    """3 times the mean of Poisson's deviance for counts, and of Gauss's for means."""
    functions, targets, table = counted.functions, counted.targets, plan.table
    variances, total = functions.variances(table.values, table.shares, targets), 0.0
    for count, p, t, variance in zip(
        functions.counts(), expectations, targets, variances, strict=True
    ):
        if count:
            p, t = p + 0.5 / 40, t + 0.5 / 40
        total += 2 * (p - t - t * np.log(p / t)) if count else (p - t) ** 2 / variance
    return 3 * total / len(targets)


@pytest.mark.parametrize("backend", ["native", "scs", "cvxpy", "ipopt"])
def test_the_deviance_is_its_formula_and_each_backend_finds_its_minimum(planned, backend):
    from scipy.optimize import minimize

    plan, drawn = planned
    found, counted = fit(plan, drawn, parse_backend(backend)), drawn["g"].train
    matrix = found.basis.per_variable(counted.functions.expectations)
    expectations = matrix @ found.solution.weights
    value = deviance(plan, counted, expectations)
    assert found.solution.objective == pytest.approx(value, rel=1e-7)
    goal = Goal.deviance(counted.functions, counted.targets, plan.table, 3)
    assert goal.losses(expectations).mean() == pytest.approx(value)
    least = minimize(
        lambda weights: deviance(plan, counted, matrix @ weights),
        found.basis.start,
        method="SLSQP",
        bounds=[(0, 1)] * matrix.shape[1],
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-10,
    )
    assert value == pytest.approx(least.fun, abs=1e-5)


def test_a_floor_keeps_its_share_of_the_start_in_every_term():
    model = trees.tree("three rules", 0)
    table, free = table_of(model, 50), np.eye(len(model.weights))[0]
    basis = Basis(model.components, model.weights, floor=0.4)
    mixed = basis.mixture(free)
    np.testing.assert_allclose(mixed.weights, 0.4 * model.weights + 0.6 * free)
    logs, _ = basis.likelihood(table, np.random.default_rng(0))
    plain = np.exp(model.components.log_densities(table.values, score_gaps=True))
    np.testing.assert_allclose(np.exp(logs) @ free, plain @ mixed.weights)
    plan = make_plan(tdl.parse("touchstone b = boxes(count=20)\nminimize abs(b)"), table)
    drawn = draw_all(plan, {})[0]
    (loss,) = compile_problem(plan, drawn, basis)[0].losses
    np.testing.assert_allclose(loss.matrix @ free, drawn["b"].train.functions.integrate(mixed)[0])
