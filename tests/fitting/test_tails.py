"""Tails beyond the last row: each column's by a generalised Pareto, and joint ones by a t."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tdl
from tdl.density import from_bytes
from tdl.fitting.tails import heavy_tail, with_tails
from tdl.format.about import About
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.warp import Warp
from tdl.table.loading import load_table
from tdl_families.student_t import fitted_t

LEVELS = (np.arange(2000) + 0.5) / 2000


def through_the_rows(cells):
    """A table, and one Gaussian that is warped through its quantiles."""
    table = load_table(None, frame={"x": cells})
    (column,), ranks = table.columns, np.unique(np.geomspace(1, 1000, 30).astype(int)) - 1
    ranks = np.unique(np.r_[ranks, 1999 - ranks])
    knots = np.sort(cells)[ranks]
    knots, first = np.unique(column.steps(knots) if column.step else knots, return_index=True)
    column = column.with_bounds(-np.inf, np.inf) if column.step else column.plain()
    warp = Warp(stats.norm.ppf(LEVELS[ranks][first]), knots, smooth=True)
    return table, Mixture(Components((Numeric(column, warp, np.zeros(1), np.ones(1)),)), np.ones(1))


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("index", [2, 3])
def test_a_pareto_tail_goes_on_and_the_rest_stays(index, whole):
    claims = 1000 * (1 - LEVELS) ** (-1 / index)
    table, mixture = through_the_rows(claims.round() if whole else claims)
    old, new = (tdl.Density(own, About()) for own in (mixture, with_tails(mixture, table)))
    new, far = from_bytes(new.to_bytes()), 4 * claims.max()
    assert 0.5 < new.ask(f"P(x > {far})") / (far / 1000) ** -index < 2
    assert old.ask(f"P(x > {far})") < 0.1 * new.ask(f"P(x > {far})")
    body = ["quantile(x, 0.001)", "quantile(x, 0.5)", "quantile(x, 0.99)"]
    np.testing.assert_allclose(new.ask(body), old.ask(body), rtol=1e-9)
    assert abs(new.ask("mean(x)") - claims.mean()) < 0.3 * stats.sem(claims)


def test_a_lower_tail_goes_on_too():
    table, mixture = through_the_rows(stats.t.ppf(LEVELS, 3))
    found = tdl.Density(with_tails(mixture, table), About()).ask(["P(x < -50)", "P(x > 50)"])
    np.testing.assert_allclose(np.log(found), stats.t.logsf(50, 3), atol=np.log(2))


def test_light_capped_and_stray_ends_are_left():
    heavy = (1 - LEVELS) ** -0.5
    assert heavy_tail(heavy).shape == pytest.approx(0.5, abs=0.03)
    stray = np.r_[stats.norm.ppf(LEVELS), 1e4]
    for cells in (stats.norm.ppf(LEVELS), np.minimum(heavy, 10), stray, heavy[::20]):
        assert heavy_tail(cells) is None


@pytest.mark.parametrize(
    "spec",
    [
        "minimize nll",
        "minimize nll\nmodel tailored_mixture(size=1 KB)",
        "minimize nll\ntouchstone b = boxes(count=50)\nsubject to b within 0.02",
    ],
)
def test_a_fit_has_the_tail_even_of_a_total(spec):
    rng = np.random.default_rng(0)
    claim, fee = np.rint(1000 * (1 + rng.pareto(2, 600))), rng.integers(0, 500, 600)
    rows = {"claim": claim, "fee": fee, "paid": claim + fee}
    density = tdl.solve(tdl.parse(spec), data=rows).density
    assert density.view.mixture.components.rules
    assert "size" not in spec or len(density.to_bytes()) <= 1024
    far = [f"P({name} > {10 * claim.max()})" for name in ("claim", "paid")]
    found = from_bytes(density.to_bytes()).ask(far)
    assert (found > 1e-7).all() and found[1] == pytest.approx(found[0], rel=0.5)


@pytest.fixture(scope="module")
def returns():
    rng = np.random.default_rng(0)
    loadings = rng.normal(0.5, 1, (6, 6))
    return stats.multivariate_t(np.arange(6), loadings @ loadings.T, 5).rvs(800, random_state=rng)


def test_the_t_is_at_the_top_of_its_likelihood(returns):
    centre, scatter, freedom = fitted_t(returns, np.ones(800))

    def likelihood(shift=0.0, stretch=1.0, more=1.0):
        return stats.multivariate_t(centre + shift, scatter * stretch, freedom * more).logpdf(
            returns
        )

    for change in (0.98, 1.02):
        for moved in ({"shift": change - 1}, {"stretch": change}, {"more": change}):
            assert likelihood(**moved).sum() < likelihood().sum()


def test_the_saved_gaussians_have_that_ts_far_quantiles(returns):
    rows = pd.DataFrame(returns).add_prefix("r")
    density = from_bytes(tdl.solve(tdl.parse("model student_t"), data=rows).density.to_bytes())
    centre, scatter, freedom = fitted_t(returns, np.ones(800))
    for weights in np.random.default_rng(1).normal(size=(4, 6)).round(2):
        text = " + ".join(f"{w} * r{n}" for n, w in enumerate(weights))
        found = density.ask([f"quantile({text}, 0.001)", f"quantile({text}, 0.9999)"])
        wanted = np.sqrt(weights @ scatter @ weights) * stats.t.ppf([0.001, 0.9999], freedom)
        np.testing.assert_allclose(found - weights @ centre, wanted, rtol=0.05)


@pytest.mark.parametrize(
    ("cells", "why"), [(["a", "b"] * 10, "category"), ([1.5] * 20, "one value")]
)
def test_a_t_takes_only_numbers_that_vary(cells, why):
    with pytest.raises(tdl.SpecError, match=f"'y' .*{why}"):
        tdl.solve(tdl.parse("model student_t"), data={"x": np.arange(20) ** 1.5, "y": cells})


def test_a_table_of_frequencies_has_the_tail_of_its_rows():
    sizes = np.rint(10 * (1 - (np.arange(50_000) + 0.5) / 50_000) ** -0.5)
    values, counts = np.unique(sizes, return_counts=True)
    density = tdl.solve(tdl.parse("minimize nll"), data={"x": values}, weights=counts).density
    edges = np.array([100, 300, 3 * values.max()])
    found = density.ask([f"P(x > {edge})" for edge in edges]) / (edges / 10) ** -2
    assert (np.abs(np.log(found)) < np.log([1.15, 1.3, 3])).all(), found
