"""Small inputs that density tools commonly get wrong, for every family that takes them."""

import numpy as np
import pandas as pd
import pytest

import tdl

MIXED = ["tailored_mixture", "sv_mixture", "kde"]
every_family = pytest.mark.parametrize("family", [*MIXED, "hyperkernel"])
mixed_families = pytest.mark.parametrize("family", MIXED)
X = np.arange(1.0, 6)
U = (np.arange(100) + 0.5) / 100


def fit(family, spec="", weights=None, **columns):
    parsed = tdl.parse(f"model {family}\n{spec}")
    return tdl.solve(parsed, data=pd.DataFrame(columns), weights=weights).density


@every_family
def test_collinear_columns(family):
    density = fit(family, c=X, f=1.8 * X + 32)
    assert np.isfinite(density.logpdf(np.column_stack([X, 1.8 * X + 32]))).all()
    assert density.ask("P(c <= 3)") == pytest.approx(0.5, abs=0.15)


@every_family
def test_a_constant_column(family):
    density, alone = fit(family, x=X, seven=[7] * 5), fit(family, x=X)
    assert density.ask("P(seven = 7)") == pytest.approx(1)
    assert (density.sample(50, seed=0)["seven"] == 7).all()
    queries = ["P(x <= 1.5)", "P(x <= 2.5)", "P(x > 4.5)"]
    np.testing.assert_allclose(density.ask(queries), alone.ask(queries), atol=0.03)


@mixed_families
@pytest.mark.parametrize("digits", [None, 2, 0])
def test_mostly_zeros(family, digits):
    rng = np.random.default_rng(0)
    amounts = np.r_[np.zeros(400), 1 + rng.lognormal(3, 1, 100)]
    density = fit(family, x=amounts if digits is None else amounts.round(digits))
    assert density.ask("P(x = 0)") == pytest.approx(0.8, abs=0.02)
    assert density.ask("P(x < 0)") == 0
    assert density.ask("P(x > 30)") == pytest.approx((amounts > 30).mean(), abs=0.025)


@every_family
def test_five_repeated_values(family):
    values = np.sqrt([2.0, 3, 7, 11, 19])
    density = fit(family, x=np.repeat(values, 6))
    logs = density.logpdf(np.r_[values, 2.0, 3.0])
    assert logs.min() > -40
    assert logs.max() < 3


@every_family
@pytest.mark.parametrize(("scale", "shift"), [(0.001, 0), (1000, 0), (1, 1.7e9)])
def test_units_do_not_matter(family, scale, shift, tmp_path):
    rng = np.random.default_rng(1)
    x, y = rng.standard_normal((2, 80))
    plain = fit(family, x=x, y=y + x)
    fit(family, x=x * scale + shift, y=y + x).save(tmp_path / "moved.tdlm")
    edges = [-1.0, 0.2, 1.5]
    found = tdl.load(tmp_path / "moved.tdlm").ask(
        f"P(x < {e * scale + shift} and y > 0)" for e in edges
    )
    expected = plain.ask(f"P(x < {edge} and y > 0)" for edge in edges)
    np.testing.assert_allclose(found, expected, atol=2e-3 if family == "tailored_mixture" else 3e-4)


@mixed_families
def test_declared_bounds(family):
    density = fit(family, "column u: real(min=0, max=1)", u=U)
    assert density.ask("P(u < 0 or u > 1)") == 0
    np.testing.assert_allclose(density.pdf([0, 0.005, 0.5, 0.995, 1]), 1, atol=0.2)
    assert density.sample(2000, seed=0)["u"].between(0, 1).all()
    with pytest.warns(tdl.TdlWarning):
        assert not density.pdf([-0.001, 1.001]).any()
        np.testing.assert_allclose(density.cdf([-0.1, 0, 1, 1.1]), [0, 0, 1, 1], atol=1e-12)


@every_family
def test_one_huge_outlier(family):
    density = fit(family, u=np.r_[U, 1e6])
    assert density.ask("P(u between 0 and 1)") == pytest.approx(0.99, abs=0.04)
    assert density.ask("P(u between -0.3 and 1.3)") == pytest.approx(0.99, abs=0.011)
    assert density.ask("P(u < 1e12)") == pytest.approx(1)


@every_family
def test_whole_weights_are_repeated_rows(family):
    rng = np.random.default_rng(2)
    x, weights = rng.standard_normal(40), rng.integers(0, 4, 40)
    kept = x.copy(), weights.copy()
    weighted, repeated = fit(family, weights=weights, x=x), fit(family, x=np.repeat(x, weights))
    queries = ["P(x < -0.5)", "P(x < 0.3)", "P(x > 1)"]
    np.testing.assert_allclose(weighted.ask(queries), repeated.ask(queries), atol=0.03)
    assert weighted.ask("count(x < 99)") == pytest.approx(weights.sum())
    np.testing.assert_array_equal((x, weights), kept)


@mixed_families
def test_category_labels_do_not_matter(family):
    rng = np.random.default_rng(3)
    codes, x = rng.choice(3, 120, p=[0.6, 0.3, 0.1]), rng.standard_normal(120)
    numbers = fit(family, "column c: category", c=100 * codes, x=x + codes)
    words = fit(family, c=np.array(list("abc"))[codes], x=x + codes)
    shares = numbers.ask(f"P(c = {code})" for code in (0, 100, 200))
    np.testing.assert_allclose(shares, words.ask(f'P(c = "{c}")' for c in "abc"), atol=1e-9)
    np.testing.assert_allclose(shares, np.bincount(codes) / 120, atol=0.01)
    assert shares.sum() == pytest.approx(1)


@every_family
def test_far_points_are_finite(family):
    density = fit(family, x=X - 3.3)
    logs = density.logpdf([0.0, 500.0, -1e7])
    assert np.isfinite(logs).all()
    assert logs[0] == pytest.approx(density.logpdf([0.0])[0])


@mixed_families
def test_missing_cells(family):
    rng = np.random.default_rng(4)
    x, y = rng.standard_normal((2, 200))
    density = fit(family, x=np.where(y > np.sort(y)[179], np.nan, x), y=y)
    assert density.ask("P(x is missing)") == pytest.approx(0.1, abs=0.01)
    assert density.ask("P(y > 1 | x is missing)") > 0.6
    np.testing.assert_allclose(density.logpdf([np.nan, 0.3]), density.marginal(["y"]).logpdf([0.3]))


@every_family
@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_narrow_number_types(family, kind):
    values = np.random.default_rng(5).integers(100, 256, 60)
    narrow, wide = fit(family, x=values.astype(kind)), fit(family, x=values.astype(float))
    assert narrow.to_bytes() == wide.to_bytes()


@every_family
def test_quantiles_invert_the_cdf_and_samples_are_shuffled(family):
    rng = np.random.default_rng(6)
    density = fit(family, x=np.r_[rng.normal(-5, 1, 40), rng.normal(5, 1, 40)])
    levels = [0.001, 0.3, 0.9]
    quantiles = density.ask(f"quantile(x, {level})" for level in levels)
    np.testing.assert_allclose(density.cdf(quantiles), levels, atol=1e-9)
    rows = density.sample(2000, seed=1)["x"]
    assert abs(rows.autocorr()) < 0.08
    assert rows.equals(density.sample(2000, seed=1)["x"])


@mixed_families
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 2), (3, 12)])
def test_very_few_rows(family, shape):
    values = np.random.default_rng(7).standard_normal(shape)
    density = tdl.solve(tdl.parse(f"model {family}"), data=values).density
    assert np.isfinite(density.logpdf(values)).all()
    assert np.isfinite(density.logpdf(density.sample(20, seed=0))).all()


@pytest.mark.parametrize(
    ("spec", "columns", "cause"),
    [
        ("", {"x": [1.5]}, "two different rows"),
        ("", {"x": X, "c": list("aabba")}, "'c', which is a category"),
        ("", {"x": [1, 2, np.nan, 4]}, "'x', which has missing cells"),
        ("column x: real(min=0)", {"x": X}, "'x', which is bounded"),
        ("", {"x": np.empty(0)}, "no rows"),
        ("", {"x": [1, np.inf, 3]}, "inf"),
    ],
)
def test_what_the_hyperkernel_refuses(spec, columns, cause):
    with pytest.raises(tdl.InputError, match=cause):
        fit("hyperkernel", spec, **columns)


@every_family
@pytest.mark.parametrize("unit", [1e-99, 1e99])
def test_extreme_units(family, unit):
    x, y = np.random.default_rng(8).standard_normal((2, 60))
    found = fit(family, x=x * unit, y=y).ask([f"P(x > {unit})", f"P({1 / unit} * x + y > 1)"])
    expected = fit(family, x=x, y=y).ask(["P(x > 1)", "P(x + y > 1)"])
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ([1e200, 2e200, 5e200], r"'x' holds 5e\+200"),
        (X * 1e-200, "'x' spans only 4e-200"),
        ([-1.7e308, 1.7e308, 1, 1], r"missing=-1\.7e\+308"),
    ],
)
def test_numbers_beyond_the_limits_are_refused(x, cause):
    with pytest.raises(tdl.InputError, match=cause):
        fit("kde", x=x)


@mixed_families
@pytest.mark.parametrize("bounds", ["min=0, max=1e6", "min=-1e18, max=1e18", "min=-1e30"])
def test_remote_bounds_change_nothing(family, bounds):
    x = np.random.default_rng(9).normal(50, 1, 100)
    density = fit(family, f"column x: real({bounds})", x=x)
    queries = ["P(x > 50.5)", "mean(x)", "quantile(x, 0.9)"]
    np.testing.assert_allclose(density.ask(queries), fit(family, x=x).ask(queries), atol=0.03)
    assert density.sample(500, seed=0)["x"].std() == pytest.approx(1.05, abs=0.2)


@mixed_families
@pytest.mark.parametrize("spec", ["", "minimize nll"])
def test_an_outlier_beside_gaussian_rows(family, spec):
    a, b = np.random.default_rng(3).standard_normal((2, 60))
    density = fit(family, spec, a=a, b=np.r_[-1e6, b[1:]])
    found = density.ask(["P(a between -4 and 4)", "P(b between -4 and 4)"])
    np.testing.assert_allclose(found, [1, 59 / 60], atol=0.02)
