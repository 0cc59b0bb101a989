import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tdl.api import Column, Functions, Touchstone, bernstein_margin
from tdl.events.boxes import Boxes
from tdl.report.bound import error_bound, why_no_bound
from tdl.report.measuring import Measured
from tdl.report.theorems import _volumes
from tdl.report.unseen import unnamed_mass
from tdl.table.loading import load_table

KDE, NLL = "model kde(bandwidth=0.3)", "minimize nll"


@pytest.mark.parametrize("name", ["boxes", "orthants", "halfspaces", "slabs", "marginals"])
def test_the_bound_covers_the_true_error_of_a_model_that_memorises(solved, name):
    for seed in range(8):
        entry = solved(
            f"data gaussians(means=[[0, 0], [1, 2]], rows={10 + 12 * seed})",
            f"touchstone t = {name}(count=1)",
            "model kde(bandwidth=0.001)",
            f"seed {seed}",
        ).report["touchstones"]["t"]
        assert 0 < entry["truth"]["model"] <= entry["bound"] <= 1


def test_the_bound_covers_an_error_that_is_all_the_rows(solved):
    ratios = []
    for seed in range(40):
        lines = "data marron_wand(1, rows=60)", "touchstone t = orthants(count=1)", f"seed {seed}"
        entry = solved(*lines, "model kde(bandwidth=0.001)").report["touchstones"]["t"]
        ratios.append(entry["truth"]["model"] / entry["bound"])
    assert max(ratios) <= 1


def test_the_bound_covers_the_labels_that_no_row_shows(solved):
    class Half(Functions):
        """Any half of the table's levels. The model is exact on the rows."""

        bounds, anchors = (0.0, 1.0), 0

        def __len__(self):
            return 1

        def evaluate(self, values):
            return values % 2 == 0

    class Fixed(Touchstone):
        def every(self, table):
            return Half()

    labels = np.random.default_rng(0).integers(1000, size=800)
    plan = solved("column zip", KDE, NLL, data={"zip": [f"z{k}" for k in labels]}).fit.plan
    (share,) = plan.table.means([Half()])
    truth = math.ceil(len(set(labels)) / 2) / 1000
    bound = error_bound(plan, Fixed(), Measured(Half(), share, 0 * share, share), 1)
    assert 0.2 < share[0] - truth <= bound.value < 0.7


@pytest.mark.parametrize("pooled", [False, True])
def test_the_unnamed_mass_is_covered_even_in_a_sorted_table(pooled):
    chances = np.arange(1.0, 401) ** -1.5
    chances /= chances.sum()
    for seed in range(30):
        labels = np.sort(np.random.default_rng(seed).choice(400, 1000, p=chances))[::-1]
        table = load_table(None, frame={"c": [f"z{k}" for k in labels]}, declared={"c": None})
        table = table.pooled(most=10) if pooled else table
        named = [int(label[1:]) for label in table.columns[0].named_levels]
        needed = 1 - chances[named].sum() + np.mean(~np.isin(labels, named))
        assert needed <= unnamed_mass(table, [0], 0.01) < needed + 0.25


def test_a_few_common_labels_cost_little():
    table = load_table(None, frame={"c": list("abc") * 4000})
    assert unnamed_mass(table, [0], 0.0125) == pytest.approx(1 - 0.0125 ** (1 / 3000))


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


def test_there_is_no_bound_without_rows_a_range_or_anchors(solved, people):
    class Unbounded(Boxes):
        bounds = (0.0, math.inf)

    plan = solved(KDE, data=people).fit.plan
    assert "range" in why_no_bound(plan, Unbounded(0, {}))
    assert "anchors" in why_no_bound(plan, Boxes(0, {}, anchors=None))
    domain = replace(plan, table=replace(plan.table, domain=True))
    assert "no rows" in why_no_bound(domain, Boxes(0, {}))


LEVELS = "column a: category(levels=[x, y])", "column b: category(levels=[u, v])"
CELLS = pd.DataFrame({"a": list("xxxy") * 25, "b": list("uvvv") * 25})


def test_the_papers_theorems_on_categories_by_hand(solved):
    result = solved(*LEVELS, "touchstone t = marginals(order=1, count=9)", KDE, NLL, data=CELLS)
    entry = result.report["touchstones"]["t"]
    norm = np.linalg.norm(result.density.pdf(pd.DataFrame({"a": list("xxyy"), "b": list("uvuv")})))
    # Each function covers two of the four cells, so Lemma 13 gives min(2 ** 2, 2).
    expected = (
        math.sqrt(2 / 100 * math.log(36 / 0.05))
        + entry["train"]
        + 2 * norm / 9 * math.sqrt(9 * 2)
        + math.sqrt(9 / 18 * math.log(80))
    )
    assert entry["paper"]["theorem_15"]["bound"] == pytest.approx(expected)
    functions = max(64 * norm**2 * 2, 72 * math.log(80)) / 0.01**2
    assert entry["paper"]["theorem_11"]["functions"] == math.ceil(functions)
    assert entry["paper"]["theorem_11"]["rows"] == math.ceil(8e4 * math.log(80 * functions))


def test_a_norm_that_was_fitted_to_the_functions_is_paid_for(solved):
    lines = *LEVELS, "touchstone t = marginals(order=1, count=9)", "model sv_mixture"
    parts = solved(*lines, data=CELLS).report["touchstones"]["t"]["paper"]["theorem_15"]
    # The squared norm lies between 1/4 and 1/2, and is rounded up: one halving of the peak.
    assert parts["complexity"] == pytest.approx(2 * math.sqrt(0.5 * 9 * 2) / 9)
    assert parts["functions"] == pytest.approx(math.sqrt(9 / 18 * math.log(80 * 2 * 3)))


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([*LEVELS, "touchstone t = boxes(count=9)"], "the rows shape the functions"),
        ([*LEVELS, "touchstone t = marginals(count=all)"], "not a random sample"),
        ([*LEVELS, "touchstone t = marginals(count=5000)"], "independently"),
        (["touchstone t = marginals(count=9)"], "does not list the levels"),
    ],
)
def test_theorem_15_is_withheld_where_a_condition_fails(solved, lines, reason):
    paper = solved(*lines, KDE, NLL, data=CELLS).report["touchstones"]["t"]["paper"]
    assert paper["theorem_15"] is None and reason in paper["reason"]


def test_theorem_15_needs_bounded_columns_and_ignores_their_units(solved):
    def paper(scale, declared):
        frame = pd.DataFrame({"u": scale * np.random.default_rng(0).random(50)})
        line = f"touchstone t = halfspaces(through=gaussian, scale={scale}, count=20)"
        result = solved(f"column u: {declared}", line, KDE, data=frame)
        return result.report["touchstones"]["t"]["paper"]

    assert "unbounded" in paper(1, "real(min=0)")["reason"]
    small, large = paper(1, "real(min=0, max=1)"), paper(1000, "real(min=0, max=1000)")
    assert small["theorem_15"] == pytest.approx(large["theorem_15"], rel=1e-4)


def test_volumes_count_steps_and_labels_and_bound_lengths():
    class Low(Functions):
        def __len__(self):
            return 1

        def evaluate(self, values):
            return values[:, :1] <= 4

    steps = Column("n", "integer", low=2, high=20, step=2)
    labels = Column("c", "category", levels=("a", "b"), gaps=True)
    assert _volumes(Low(), (steps, labels)) == [2 * 3]
    assert 2 * 3 <= _volumes(Low(), (Column("x", "real", low=2, high=20), labels))[0] < 7
