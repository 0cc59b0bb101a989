"""What moving the components achieves."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.mixture import GaussianMixture

import tdl
from tdl.table.loading import load_table
from tdl_families.tailored.warps import WarpFitter


def solve(text, data):
    return tdl.solve(tdl.parse(text), data=data)


def table(rows, seed=0):
    """Skew, a heavy tail, heaping, gaps and a category, all dependent."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.standard_normal((3, rows))
    age = np.rint(45 + 12 * (0.8 * a + 0.6 * b))
    return pd.DataFrame(
        {
            "price": np.exp(a),
            "age": np.where(rng.random(rows) < 0.3, 5 * np.rint(age / 5), age),
            "swing": np.where(b > 1.5, np.nan, c * np.exp(a / 2)),
            "grade": np.array(list("abc"))[np.digitize(a + c, [-1, 0.5])],
        }
    )


@pytest.fixture(scope="module")
def rows():
    return table(4000)


@pytest.mark.parametrize("size", [700, 2048])
def test_size_bounds_the_file_and_is_used(rows, size, tmp_path):
    result = solve(f"model tailored_mixture(size={size} B)", rows)
    result.density.save(tmp_path / "model.tdlm")
    assert 0.85 * size < (tmp_path / "model.tdlm").stat().st_size == result.report["bytes"] <= size
    drawn, saved = result.fit.drawn["boxes"].fresh, tdl.load(tmp_path / "model.tdlm").view.mixture
    error = np.abs(drawn.functions.integrate(saved)[0] - drawn.targets).mean()
    assert error == pytest.approx(result.report["touchstones"]["boxes"]["fresh"])


def test_each_objective_wins_on_its_own_measure(rows):
    spec = "touchstone t = boxes\nmodel tailored_mixture(components=8)\nminimize "
    results = {goal: solve(spec + goal, rows) for goal in ("abs(t)", "relative(t)", "nll")}
    fresh = results["nll"].fit.drawn["t"].fresh
    errors = {
        g: np.abs(fresh.functions.integrate(r.fit.mixture)[0] - fresh.targets)
        for g, r in results.items()
    }
    relative = {
        goal: (own / np.maximum(fresh.targets, 0.001)).mean() for goal, own in errors.items()
    }
    logs = {goal: result.density.logpdf(rows).mean() for goal, result in results.items()}
    assert errors["abs(t)"].mean() < 0.7 * errors["nll"].mean()
    assert min(relative, key=relative.get) == "relative(t)"
    assert max(logs, key=logs.get) == "nll"


def test_halfspaces_improve_on_the_likelihood_fit(rows):
    spec = "touchstone t = halfspaces\nmodel tailored_mixture(components=8)\nminimize "
    tailored, plain = (
        solve(spec + g, rows).report["touchstones"]["t"]["fresh"] for g in ("abs(t)", "nll")
    )
    assert tailored < 0.6 * plain


def test_components_move_to_meet_a_constraint(rows):
    spec = """
        touchstone t = boxes(count=60)
        model tailored_mixture(size=1500 B)
        subject to t within 0.002
    """
    fit = solve(spec, rows).fit
    drawn = fit.drawn["t"].train
    assert np.abs(drawn.functions.integrate(fit.mixture)[0] - drawn.targets).max() <= 0.002 + 1e-7


def test_the_advised_epsilon_works_and_holds_for_halfspaces(rows):
    spec = "touchstone t = halfspaces(count=80)\nmodel tailored_mixture(components=4)\nsubject to t"
    with pytest.raises(tdl.InfeasibleError) as raised:
        solve(f"{spec} within 0.0001", rows[:500])
    advised = float(re.search(r"works is ([\d.]+)", str(raised.value))[1])
    fit = solve(f"{spec} within {advised}", rows[:500]).fit
    drawn = fit.drawn["t"].train
    values, errors = drawn.functions.integrate(fit.mixture)
    assert (np.abs(values - drawn.targets) <= advised + 3 * errors).all()


def test_a_small_smooth_table_is_not_overfitted():
    rng = np.random.default_rng(0)
    train, test = rng.standard_normal((300, 3)), rng.standard_normal((20_000, 3))
    result = solve("", train)
    fresh = result.fit.drawn["boxes"].fresh
    truth = fresh.functions.totals(test, None) / len(test)
    ours = np.abs(fresh.functions.integrate(result.fit.mixture)[0] - truth).mean()
    assert ours < np.abs(fresh.targets - truth).mean()
    assert result.density.logpdf(test).mean() > -1.5 * np.log(2 * np.pi * np.e) - 0.15


def test_the_likelihood_fit_beats_a_mixture_chosen_by_bic():
    train, test = (table(4000, seed)[["price", "swing"]].dropna().to_numpy() for seed in (1, 2))
    mixtures = (
        GaussianMixture(k, covariance_type="diag", random_state=0).fit(train) for k in range(1, 9)
    )
    peer = min(mixtures, key=lambda mixture: mixture.bic(train))
    assert solve("minimize nll", train).density.logpdf(test).mean() > peer.score(test)


def test_a_warp_makes_its_column_gaussian():
    skewed = np.random.default_rng(0).lognormal(5, 0.4, 5000) - 100
    fitter = WarpFitter(load_table(None, frame=skewed), 0)
    scores = fitter.fit(fitter.noise).to_scores(skewed, "right")
    np.testing.assert_allclose(np.quantile(scores, [0.023, 0.5, 0.841]), [-2, 0, 1], atol=0.06)


def test_sampling_noise_seldom_bends_a_gaussian_column():
    loaded = load_table(None, frame=np.random.default_rng(0).normal(1, 2, (2000, 40)))
    fitters = [WarpFitter(loaded, position) for position in range(40)]
    assert sum(fitter.fit(fitter.noise).straight for fitter in fitters) >= 30


@pytest.mark.parametrize("touchstone", ["boxes", "halfspaces"])
def test_a_small_table_gets_no_knot_for_each_row(touchstone):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    density = solve(f"touchstone t = {touchstone}\nmodel tailored_mixture(size=4 KB)", rows).density
    assert all(len(own.warp.scores) < 12 for own in density.view.mixture.components.factors)


@pytest.mark.parametrize(("spec", "least"), [("", -400), ("minimize nll", -25)])
def test_rows_that_crowd_an_end_leave_room_beyond_it(spec, least):
    crowded = np.random.default_rng(0).beta(3, 0.5, 500) - 0.5
    assert solve(spec, crowded).density.logpdf([0.5 + 4 * crowded.std()])[0] > least
