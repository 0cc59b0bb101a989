"""Both papers' problems, written out literally in cvxpy, against every backend."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import norm

import tdl

BACKENDS = ["native", "scs", "cvxpy", "ipopt"]
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
SIGMA = 0.6


def gaussian(first, second, width):
    return norm.pdf(first[:, None], second[None], width).prod(axis=2)


def two_clusters(rows, columns):
    rng = np.random.default_rng(3)
    return rng.standard_normal((rows, columns)) + 2 * (rng.random((rows, 1)) < 0.5)


def solve(text, rows, backend="native"):
    return tdl.solve(tdl.parse(text), data=rows, backend=backend)


def assert_same_density(result, points, expected):
    np.testing.assert_allclose(result.density.pdf(points), expected, atol=1e-3 * expected.max())
    assert result.density.weights.min() > 0
    assert result.density.weights.sum() == pytest.approx(1, abs=1e-12)
    assert result.report["status"] == "optimal"


OBJECTIVES = {
    "norm + 3 * abs(t)": lambda r: 3 * cp.mean(cp.abs(r)),
    "norm + 50 * squared(t)": lambda r: 50 * cp.mean(cp.square(r)),
    "norm + 3 * eps_insensitive(t)": lambda r: 3 * cp.mean(cp.pos(cp.abs(r) - 0.01)),
    "norm + 50 * eps_insensitive(t, 0.02, 2)": lambda r: (
        50 * cp.mean(cp.pos(cp.abs(r) - 0.02) ** 2)
    ),
    "norm": lambda r: 0,
    "norm\nsubject to t within 0.07": lambda r: 0,
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("nu", [None, 0.5])
def test_equations_12_and_13(objective, nu, backend):
    x = two_clusters(40, 2)
    options = f"bandwidth={SIGMA}, standardize=false" + (f", nu={nu}" if nu else "")
    spec = f"touchstone t = orthants(count=all)\nmodel sv_mixture({options})\nminimize {objective}"
    if nu and "subject" in objective:
        spec = spec.replace("0.07", "0.1")
    result = solve(spec, x, backend)

    alpha = cp.Variable(len(x), nonneg=True)
    kernel = gaussian(x, x, SIGMA) * 2 * np.pi * SIGMA**2
    residual = norm.cdf(x[:, None], x[None], SIGMA).prod(axis=2) @ alpha
    residual -= (x[None] <= x[:, None]).all(axis=2).mean(axis=1)
    constraints = [cp.sum(alpha) == 1, alpha <= 1 / (nu * len(x)) if nu else alpha <= 1]
    if "subject" in objective:
        constraints.append(cp.abs(residual) <= (0.1 if nu else 0.07))
    total = cp.quad_form(alpha, cp.psd_wrap(kernel)) + OBJECTIVES[objective](residual)
    optimum = cp.Problem(cp.Minimize(total), constraints).solve(**TIGHT)

    points = two_clusters(200, 2)
    assert result.report["objective"] == pytest.approx(optimum, rel=1e-5)
    assert_same_density(result, points, gaussian(points, x, SIGMA) @ alpha.value)


def test_the_papers_halfspaces_follow_equations_16_and_17():
    x = two_clusters(30, 3)
    spec = f'touchstone t = halfspaces(through="gaussian", count=20)\nmodel kde({SIGMA}, false)'
    fit = solve(spec, x).fit
    drawn = fit.drawn["t"].train
    nearest = drawn.functions.directions * drawn.functions.thresholds[:, None]
    length = np.linalg.norm(nearest, axis=1)
    margin = x @ nearest.T / length - length
    np.testing.assert_allclose(drawn.targets, (margin > 0).mean(axis=0))
    expected = (1 - norm.sf(margin / SIGMA)).T
    np.testing.assert_allclose(
        drawn.functions.expectations(fit.basis.components), expected, atol=1e-12
    )


def hyperkernel(first, second, others, sigma, sigma_h):
    """K((first_i, second_i), (x_p, x_q)), with a column for every ordered pair of `others`."""
    p, q = (index.ravel() for index in np.indices((len(others), len(others))))
    own = norm.pdf(first, second, sigma * 2**0.5).prod(axis=1)
    theirs = norm.pdf(others[p], others[q], sigma * 2**0.5).prod(axis=1)
    between = gaussian((first + second) / 2, (others[p] + others[q]) / 2, np.hypot(sigma, sigma_h))
    return own[:, None] * theirs * between


@pytest.fixture(scope="module", params=[(16, 1, 0.3, 0.05), (9, 2, 0.6, 0.4)])
def literal_hyperkernel(request):
    m, columns, sigma, sigma_h = request.param
    x, penalty = two_clusters(m, columns), 0.001
    i, j = (index.ravel() for index in np.indices((m, m)))
    kernel = hyperkernel(x[i], x[j], x, sigma, sigma_h)

    def density(points):
        return np.mean([hyperkernel(points, row[None], x, sigma, sigma_h) for row in x], axis=0)

    axis = np.arange(-8, 10, 0.3)
    grid = np.stack(np.meshgrid(*[axis] * columns), axis=-1).reshape(-1, columns)
    mass = density(grid).sum(axis=0) * 0.3**columns
    # Variables are each pair's mass, since beta itself spans too many orders for any solver.
    share = cp.Variable(m * m, nonneg=True)
    sums = (kernel * (i != j)[:, None]).reshape(m, m, -1).sum(axis=1) / mass
    squared = cp.quad_form(share, cp.psd_wrap(kernel / mass / mass[:, None]))
    objective = cp.Minimize(-cp.sum(cp.log(sums @ share)) + penalty / 2 * squared)
    optimum = cp.Problem(objective, [cp.sum(share) == 1]).solve("CLARABEL")
    spec = (
        f"model hyperkernel(sigma={sigma}, sigma_h={sigma_h}, standardize=false)\n"
        f"minimize nll + {penalty / (2 * m)} * norm"
    )
    points = two_clusters(100, columns)
    return spec, x, optimum / m + np.log(m - 1), points, density(points) @ (share.value / mass)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_hyperkernel_with_every_pair_as_a_variable(literal_hyperkernel, backend):
    spec, x, optimum, points, expected = literal_hyperkernel
    result = solve(spec, x, backend)
    assert result.report["objective"] == pytest.approx(optimum, rel=1e-5)
    assert_same_density(result, points, expected)


@pytest.mark.parametrize("rows", [16, 400])
def test_a_very_large_sigma_h_is_fixed_bandwidth_kde(rows):
    x, points = two_clusters(rows, 2), two_clusters(50, 2)
    result = solve("model hyperkernel(sigma=0.4, sigma_h=1e4, standardize=false)\nminimize nll", x)
    expected = gaussian(points, x, 0.4 * 2**0.5).mean(axis=1)
    np.testing.assert_allclose(result.density.pdf(points), expected, rtol=1e-5)


def test_merging_a_large_hyperkernel_keeps_its_density(monkeypatch):
    x, points = two_clusters(150, 2), two_clusters(100, 2)
    for spec in ("model hyperkernel", "model hyperkernel(sigma=0.3, sigma_h=0.1)"):
        monkeypatch.undo()
        whole = solve(spec, x).density
        monkeypatch.setattr("tdl_families.midpoints.MOST_EXACT", 0)
        merged = solve(spec, x).density
        assert len(merged.weights) < len(whole.weights)
        expected = whole.pdf(points)
        np.testing.assert_allclose(merged.pdf(points), expected, atol=2e-3 * expected.max())


def test_error_falls_steeply_over_the_first_constraints_and_then_levels():
    def error(count):
        spec = (
            "data gaussians(means=[[0, 0], [1, 2]], sd=1, rows=200)\n"
            f"touchstone t = orthants(count={count})\n"
            "model sv_mixture(bandwidth=0.4, standardize=false)\nminimize norm + 3 * abs(t)\nseed "
        )
        reports = [tdl.solve(tdl.parse(spec + str(seed))).report for seed in range(4)]
        return np.mean([report["touchstones"]["t"]["fresh"] for report in reports])

    none, few, many, most = map(error, (0, 10, 100, 200))
    assert few < none / 2
    assert many < few
    assert abs(many - most) < (none - few) / 20
