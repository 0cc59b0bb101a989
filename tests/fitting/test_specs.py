"""Defaults, seeds, tuning and limits, as a spec's author meets them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import tdl
from tdl.table.loading import load_table
from tdl_touchstones.marginals import Marginals

DATA = "data gaussians(means=[[0, 0], [1, 2]], sd=1, rows=100)"


def solve(*lines, data=None):
    return tdl.solve(tdl.parse("\n".join(lines)), data=data)


@pytest.mark.parametrize(
    ("lines", "objective"),
    [
        (["model sv_mixture"], "abs(boxes) + abs(halfspaces) + 0.1 * norm"),
        (["model sv_mixture", "touchstone t = orthants", "subject to t within 0.1"], "norm"),
        (["model hyperkernel"], "nll + 5e-06 * norm"),
        (["model kde"], "nothing"),
        (["model sv_mixture", "known P(x1 > 0) = 0.5"], "divergence"),
    ],
)
def test_default_objectives(lines, objective):
    assert solve(DATA, *lines).fit.plan.objective == objective


@pytest.mark.parametrize("model", ["sv_mixture", "tailored_mixture(components=5)"])
def test_the_order_of_lines_changes_nothing_and_the_seed_does(model):
    lines = [
        DATA,
        f"model {model}",
        "touchstone a = boxes(count=50)",
        "touchstone b = orthants(count=50)",
    ]
    saved = solve(*lines).density.to_bytes()
    assert solve(*reversed(lines)).density.to_bytes() == saved
    assert solve(*lines, "seed 1").density.to_bytes() != saved


def test_an_unused_touchstone_is_only_reported():
    lines = [DATA, "model sv_mixture", "touchstone a = boxes", "minimize abs(a) + norm"]
    more = solve(*lines, "touchstone b = halfspaces")
    assert more.density.to_bytes() == solve(*lines).density.to_bytes()
    assert more.report["touchstones"]["b"]["fresh"] > 0


def test_the_automatic_bandwidth_maximises_the_leave_one_out_likelihood():
    x = np.random.default_rng(0).standard_t(5, 150)

    def score(width):
        kernels = norm.pdf(x[:, None], x, width)
        np.fill_diagonal(kernels, 0)
        return np.log(kernels.sum(axis=1)).mean()

    chosen = solve("model kde(standardize=false)", data=x).fit.basis.settings["bandwidth"]
    assert score(chosen) > max(map(score, np.geomspace(0.05, 2, 80))) - 1e-4
    twice = solve("model hyperkernel(standardize=false)", data=np.tile(x, 2)).fit.basis.settings
    assert twice["sigma"] * 2**0.5 == pytest.approx(chosen, rel=0.05)


def test_tuning_scores_every_candidate_on_held_out_rows():
    result = solve(DATA, "model kde(bandwidth=tune(0.01, 0.4, 5))")
    assert list(result.tuning.chosen.values()) == [0.4]
    assert result.tuning.measure == "nll"
    assert result.density.to_bytes() == solve(DATA, "model kde(bandwidth=0.4)").density.to_bytes()


def test_tuning_passes_over_an_infeasible_candidate():
    lines = ["touchstone t = orthants(count=40)", "subject to t within tune(0, 0.07, 0.9)"]
    tuning = solve(DATA, "model sv_mixture(bandwidth=0.4)", *lines).tuning
    assert tuning.measure == "mean absolute error"
    assert tuning.scores[0][1] is None
    assert list(tuning.chosen.values()) == [0.07]


def test_every_cell_of_the_marginals_is_counted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"c": rng.choice(["a", "b", None], 200), "n": rng.integers(0, 3, 200), "x": rng.random(200)}
    )
    table = load_table(None, frame=frame)
    (shares,) = table.means([Marginals(over=(("c", "n"),)).every(table)])
    expected = pd.crosstab(frame["c"].fillna("z"), frame["n"], normalize=True)
    np.testing.assert_allclose(shares, expected.to_numpy().ravel())
    (shares,) = table.means([Marginals(order=range(1, 3), bins=4).every(table)])
    assert len(shares) == (3 + 3 + 4) + (9 + 12 + 12)
    assert shares.sum() == pytest.approx(6)


def test_events_from_a_file_are_all_matched(tmp_path):
    events = ["x1 > 0.5", "x1 + x2 <= 1", "x1 < 0 or x2 > 2", "x1 > x2 and x2 > 0"]
    (tmp_path / "events.txt").write_text("\n".join(events))
    x1, x2 = rows = np.random.default_rng(1).standard_normal((2, 80))
    shares = np.mean([x1 > 0.5, x1 + x2 <= 1, (x1 < 0) | (x2 > 2), (x1 > x2) & (x2 > 0)], axis=1)
    for model in ("sv_mixture", "tailored_mixture"):
        text = f'model {model}\ntouchstone t = events("events.txt")\nsubject to t within 0.002'
        density = tdl.solve(tdl.parse(text, folder=tmp_path), data=rows.T).density
        np.testing.assert_allclose(density.ask(f"P({e})" for e in events), shares, atol=0.003)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["minimize norm"], r"2:10: tailored_mixture has no kernel"),
        (["touchstone t = boxes(on=[x3])"], r"(?s)2:\d+: .*'x3'.*x[12]"),
        (["touchstone t = boxes(columns=3..4)"], "only 2 columns"),
        (["touchstone t = halfspaces(count=all)"], "`count` must be a number"),
        (["touchstone t = marginals(bins=1000, count=all)", "column x1, x2"], "200,000 cells"),
        (["model tailored_mixture(size=40 B)"], "cannot fit in 40 bytes"),
        (["model tailored_mixture(components=90, size=300 B)"], "with 90 components"),
    ],
)
def test_specs_that_cannot_work_are_refused(lines, cause):
    data = DATA.replace("100", "1000")
    with pytest.raises(tdl.SpecError, match=cause):
        solve(data, *lines)


def test_a_problem_too_large_for_memory_is_refused():
    lines = ["touchstone t = orthants(count=20000)", "model sv_mixture(bandwidth=0.1)"]
    with pytest.raises(tdl.SpecError, match="GB; the limit"):
        solve(DATA.replace("100", "50000"), *lines)


def test_too_many_active_weights_fall_back_to_fewer_centres(monkeypatch):
    monkeypatch.setattr("tdl.convex.working_set.MOST_COLUMNS", 300)
    monkeypatch.setattr("tdl_families.sv_mixture.MOST_DENSE", 200)
    result = solve(DATA.replace("100", "900"), "model sv_mixture(bandwidth=0.01)", "minimize norm")
    assert "the kernels sit on 200 of the 900 rows" in result.report["notes"]
