import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tdl.events.boxes import Boxes
from tdl.report.bound import bernstein_margin, why_no_bound

KDE = "model kde(bandwidth=0.3)"


@pytest.mark.parametrize("name", ["boxes", "orthants", "halfspaces", "marginals"])
def test_the_bound_covers_the_true_error_of_a_model_that_memorises(solved, name):
    for seed in range(8):
        entry = solved(
            f"data gaussians(means=[[0, 0], [1, 2]], rows={10 + 12 * seed})",
            f"touchstone t = {name}(count=1)",
            "model kde(bandwidth=0.001)",
            f"seed {seed}",
        ).report["touchstones"]["t"]
        assert 0 < entry["truth"]["model"] <= entry["bound"] <= 1


def test_the_bound_is_useful_at_ten_thousand_rows(solved):
    entry = solved(
        "data marron_wand(1, rows=10000)", "touchstone t = orthants(count=1)", "model kde(0.05)"
    ).report["touchstones"]["t"]
    assert entry["bound_parts"]["rows"] == pytest.approx(math.sqrt(math.log(80) / 2e4) + 1e-4)
    assert entry["bound"] < 0.03


def test_bernstein_covers_a_rare_large_miss():
    samples = (np.random.default_rng(0).random((1000, 200)) < 0.01).astype(float)
    covered = [sample.mean() + bernstein_margin(sample, 1, 0.025) >= 0.01 for sample in samples]
    assert np.mean(covered) >= 0.975


def test_standardising_and_gaps_widen_the_bound(solved, people):
    def parts(on):
        line = f"touchstone t = halfspaces(count=1, on={on})"
        return solved(line, KDE, data=people).report["touchstones"]["t"]["bound_parts"]

    alone, scaled, gappy = parts("[height]"), parts("[height, claim]"), parts("[height, weight]")
    assert alone["rows"] < scaled["rows"] < gappy["rows"]
    assert "spread" in scaled["assumptions"][-1] and scaled["integration"] > 0


@pytest.mark.parametrize(
    ("lines", "weights", "reason"),
    [([KDE], np.arange(1.0, 301), "weighted"), (["known mean(height) = 174"], None, "known")],
)
def test_there_is_no_bound_for_a_biased_sample(solved, people, lines, weights, reason):
    result = solved("touchstone t = boxes(count=5)", *lines, data=people, weights=weights)
    entry = result.report["touchstones"]["t"]
    assert entry["bound"] is None and reason in entry["reasons"]["bound"]
    assert entry["paper"]["theorem_15"] is None and "no bound" in str(result)


def test_there_is_no_bound_without_rows_or_a_range(solved, people):
    class Unbounded(Boxes):
        bounds = (0.0, math.inf)

    plan = solved(KDE, data=people).fit.plan
    assert "range" in why_no_bound(plan, Unbounded(0, {}))
    domain = replace(plan, table=replace(plan.table, domain=True))
    assert "no rows" in why_no_bound(domain, Boxes(0, {}))


def test_the_papers_theorems_on_categories_by_hand(solved):
    frame = pd.DataFrame({"a": list("xxxy") * 25, "b": list("uvvv") * 25})
    line = "touchstone t = marginals(order=1, count=all)"
    result = solved(line, KDE, data=frame)
    entry = result.report["touchstones"]["t"]
    cells = pd.DataFrame({"a": list("xxyy"), "b": list("uvuv")})
    norm = np.linalg.norm(result.density.pdf(cells))
    # Four functions, each of which covers two of the four cells.
    expected = (
        math.sqrt(2 / 100 * math.log(16 / 0.05))
        + entry["train"]
        + 2 * norm / 4 * math.sqrt(4 * 2**2)
        + math.sqrt(9 / 8 * math.log(80))
    )
    assert entry["paper"]["theorem_15"]["bound"] == pytest.approx(expected)
    functions = max(64 * norm**2 * 2**2, 72 * math.log(80)) / 0.01**2
    assert entry["paper"]["theorem_11"]["functions"] == math.ceil(functions)
    assert entry["paper"]["theorem_11"]["rows"] == math.ceil(8e4 * math.log(80 * functions))


def test_theorem_15_needs_bounded_columns_and_ignores_their_units(solved):
    def paper(scale, declared):
        frame = pd.DataFrame({"u": scale * np.random.default_rng(0).random(50)})
        result = solved(f"column u: {declared}", "touchstone t = boxes(count=20)", KDE, data=frame)
        return result.report["touchstones"]["t"]["paper"]

    assert "unbounded" in paper(1, "real(min=0)")["reason"]
    small, large = paper(1, "real(min=0, max=1)"), paper(1000, "real(min=0, max=1000)")
    assert small["theorem_15"] == pytest.approx(large["theorem_15"])
