"""Each kind of factor against its definition, by quadrature."""

import numpy as np
import pytest
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri
from scipy.stats import norm

from strategies import KINDS, NUMERIC, density, draw_rows, mixture, values_at
from tdl.model import normal, partial_means
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.schema.columns import Column

NODES = ndtri((np.arange(40_000) + 0.5) / 40_000)
numeric = pytest.mark.parametrize("kind", NUMERIC)


def quadrature(model):
    """Values at evenly spaced quantiles of every component, and the mass of each."""
    own = model.components.factors[0]
    present = model.weights * (1 if own.missing is None else 1 - own.missing)
    values = values_at(own, own.centres[:, None] + own.widths[:, None] * NODES)
    return values.ravel(), np.repeat(present / len(NODES), len(NODES))


@pytest.mark.parametrize("gaps", [(), (0,)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_density_integrates_to_one(kind, gaps):
    model = density(mixture(kind, gaps=gaps))
    (column,), own = model.columns, model.view.mixture.components.factors[0]
    if not column.numeric:
        points, lengths = np.arange(4.0), np.ones(4)
    else:
        edges = np.unique(values_at(own, np.linspace(-10, 10, 40_001)))
        points = np.r_[edges[:-1] + np.diff(edges) / 2, column.atoms]
        lengths = np.r_[np.diff(edges), np.ones(len(column.atoms))]
        if column.step:
            points, lengths = edges, np.full(len(edges), column.step)
    heights = np.exp(model.logpdf_encoded(points[:, None]))
    assert heights @ lengths + model.ask("P(x0 is missing)") == pytest.approx(1, abs=3e-4)


@numeric
def test_ask_and_cdf_match_quadrature(kind):
    model = mixture(kind, gaps=[0])
    values, masses = quadrature(model)
    points = values_at(model.components.factors[0], np.linspace(-3, 3, 13))
    asked = density(model).ask([f"P(x0 {sign} {x})" for x in points for sign in ("<", "=", "<=")])
    expected = [
        masses @ test(values, x) for x in points for test in (np.less, np.equal, np.less_equal)
    ]
    np.testing.assert_allclose(asked, expected, atol=2e-4)
    np.testing.assert_allclose(density(model).cdf(points), asked[2::3], atol=1e-14)


@numeric
def test_means_match_quadrature(kind):
    model = mixture(kind, gaps=[0])
    values, masses = quadrature(model)
    low, high = np.quantile(values, [0.2, 0.7], method="nearest")
    inside = (low <= values) & (values <= high)
    asked = density(model).ask(["mean(x0)", f"mean(3 - 2 * x0 | x0 between {low} and {high})"])
    expected = [
        np.average(values, weights=masses),
        3 - 2 * np.average(values, weights=masses * inside),
    ]
    np.testing.assert_allclose(asked, expected, rtol=1e-12, atol=1e-3 * values.std() + 1e-11)


@pytest.mark.parametrize("kind", ["integer", "tenths", "shifted steps"])
def test_a_mean_over_too_many_steps_is_within_its_error(kind, monkeypatch):
    exact = density(mixture(kind)).ask("mean(x0)")
    monkeypatch.setattr(partial_means, "_MOST_STEPS", 2)
    (answer,) = density(mixture(kind)).answers("mean(x0)")
    assert answer.method == "numerical"
    assert abs(answer.value - exact) <= answer.error


@numeric
@pytest.mark.parametrize("sign", ["", "-"])
def test_a_quantile_is_the_first_value_to_reach_its_level(kind, sign):
    model = density(mixture(kind, gaps=[0]))
    for level in (1e-6, 0.3, 0.5, 0.99):
        value = model.ask(f"quantile({sign}x0, {level})")
        under, upto = model.ask(
            [f"P({sign}x0 {c} {value} | x0 is not missing)" for c in ("<", "<=")]
        )
        assert under - 1e-8 <= level <= upto + 1e-8


def test_the_quantile_of_a_step_s_own_level_is_that_step():
    model = density(mixture("tenths"))
    steps = [round(0.1 * n, 1) for n in range(10)]
    assert [model.ask(f"quantile(x0, {level})") for level in model.cdf(steps)] == steps


@numeric
def test_samples_are_valid_and_follow_the_cdf(kind):
    model = density(mixture(kind))
    (rows,) = model.sample_encoded(4000, seed=1)
    assert np.isfinite(model.logpdf_encoded(rows)).all()
    points = np.quantile(rows, np.linspace(0, 1, 21), method="nearest")
    np.testing.assert_allclose(model.cdf(points), (rows <= points).mean(axis=0), atol=0.035)


@numeric
def test_a_smooth_warp_rises_through_its_knots(kind):
    warp = NUMERIC[kind][1]
    scores, values = warp.corners
    assert (np.diff(scores) > 0).all() and (np.diff(values) >= 0).all()
    np.testing.assert_allclose(warp.to_values(warp.scores), warp.values, atol=1e-12)


def test_the_gaussian_tail_is_precise_far_out():
    z = np.linspace(-8, 8, 100_003)
    np.testing.assert_allclose(normal.cdf(z), ndtr(z), rtol=1e-9)
    np.testing.assert_allclose(normal.cdf(z), ndtr(z), atol=2e-14, rtol=0)
    np.testing.assert_allclose(np.log(normal.cdf(z - 28)), log_ndtr(z - 28), atol=1e-5)
    assert normal.cdf(np.array([-np.inf, np.inf])).tolist() == [0, 1]


@pytest.mark.parametrize("rows", [3, 30_000])
@pytest.mark.parametrize("kind", ["plain", "smooth", "floor", "inner atom", "integer"])
def test_a_far_point_is_finite_and_spoils_no_other_row(kind, rows):
    model = mixture(kind, "plain")
    near = draw_rows(model, rows)
    far = [[1e4, 0], [1e12, 1], [1, -1e300], [np.inf, 1]]
    logs = density(model).logpdf_encoded(np.vstack([near, far]))
    assert np.isfinite(logs[:-1]).all() and logs[-1] == -np.inf
    np.testing.assert_allclose(logs[:-4], density(model).logpdf_encoded(near), atol=1e-9)


def test_a_point_that_is_near_a_different_component_in_each_column_is_far():
    centres = np.array([[0.0, 100.0], [100.0, 0.0]])
    gaussians = Components.gaussians([Column("a"), Column("b")], centres, np.ones(2))
    warp = type(gaussians.factors[0].warp)(np.arange(3.0), np.arange(3.0))
    bent = Components(
        tuple(type(f)(f.column, warp, f.centres, f.widths) for f in gaussians.factors)
    )
    expected = logsumexp(norm.logpdf(centres).sum(axis=1), b=0.5)
    assert density(Mixture(bent, np.full(2, 0.5))).logpdf([0.0, 0.0]) == pytest.approx(expected)
