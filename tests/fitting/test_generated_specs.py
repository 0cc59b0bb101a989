"""Properties that hold for every family, class and loss, on generated specs and tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdl
from tdl.density import from_bytes

CLASSES = ["orthants(count=30)", "halfspaces(count=30)", "boxes(count=30)", "marginals(count=30)"]
LOSSES = [
    "abs(t)",
    "squared(t)",
    "eps_insensitive(t)",
    "eps_insensitive(t, power=2)",
    "relative(t)",
]
FAMILIES = {
    "sv_mixture": ["0.1 * norm", "0.1 * nll + 0.1 * norm", "0.1 * divergence"],
    "sv_mixture(nu=0.5)": ["norm"],
    "kde": ["nll"],
    "hyperkernel": ["nll + 0.001 * norm", "0.1 * norm"],
    "tailored_mixture(components=3)": ["0.1 * nll", "0.1 * divergence"],
}


@st.composite
def cases(draw, family):
    """A table whose first column is real and whose second has few values, and a spec for it."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    rows = draw(st.integers(8, 24))
    kinds = ["real"] if family == "hyperkernel" else ["real", "integer", "category"]
    kind, x = (
        draw(st.sampled_from(kinds)),
        rng.standard_normal(rows) * draw(st.sampled_from([0.1, 30])),
    )
    y = rng.standard_normal(rows) if kind == "real" else rng.integers(0, 3, rows)
    spec = (
        f"column x: real\ncolumn y: {kind}\nmodel {family}\n"
        f"touchstone t = {draw(st.sampled_from(CLASSES))}\n"
        f"minimize {draw(st.sampled_from(LOSSES))} + {draw(st.sampled_from(FAMILIES[family]))}"
    )
    return tdl.parse(spec), pd.DataFrame({"x": x, "y": y})


def quadrature(density, name):
    """Nodes and weights for one column: its values, or a grid that is finest where the mass is."""
    column = next(column for column in density.columns if column.name == name)
    if not column.numeric:
        return np.array(column.levels), np.ones(len(column.levels))
    if column.step:
        return np.arange(-40, 41), np.ones(81)
    sample = density.sample(20_000, seed=0)[name]
    reach = sample.max() - sample.min()
    even = np.linspace(sample.min() - reach / 2, sample.max() + reach / 2, 400)
    edges = np.unique(np.r_[even, sample.quantile(np.linspace(0, 1, 800))])
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=10)
@given(data=st.data())
def test_the_result_is_one_valid_distribution(family, data):
    spec, frame = data.draw(cases(family))
    result = tdl.solve(spec, data=frame)
    density = result.density
    assert result.fit.solution.status == "optimal"

    (xs, dx), (ys, dy) = quadrature(density, "x"), quadrature(density, "y")
    heights = density.pdf({"x": np.repeat(xs, len(ys)), "y": np.tile(ys, len(xs))})
    assert heights.min() >= 0
    assert heights @ np.outer(dx, dy).ravel() == pytest.approx(1, abs=5e-3)

    drawn = result.fit.drawn["t"].train.functions
    rows = np.concatenate(list(density.sample_encoded(20_000, seed=1)))
    expected = drawn.evaluate(rows).mean(axis=0)
    np.testing.assert_allclose(drawn.integrate(result.fit.mixture, 2**15)[0], expected, atol=0.016)

    np.testing.assert_array_equal(
        from_bytes(density.to_bytes()).logpdf(frame), density.logpdf(frame)
    )


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=5)
@given(data=st.data())
def test_backends_agree(family, data):
    spec, frame = data.draw(cases(family))
    native, *others = (
        tdl.solve(spec, data=frame, backend=b) for b in ("native", "scs", "cvxpy", "ipopt")
    )
    expected = native.density.pdf(frame)
    for other in others:
        assert other.fit.solution.objective == pytest.approx(
            native.fit.solution.objective, rel=1e-5, abs=1e-8
        )
        np.testing.assert_allclose(other.density.pdf(frame), expected, atol=1e-3 * expected.max())
