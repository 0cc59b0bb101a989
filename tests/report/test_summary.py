import json

import numpy as np
import pandas as pd
import pytest

from tdl.density import from_bytes
from tdl.report import measuring

KDE = "model kde(bandwidth=0.3)"


@pytest.fixture(scope="module")
def result(solved, people):
    return solved(
        "touchstone ranges = boxes(count=30)",
        "model sv_mixture(bandwidth=0.3)",
        "minimize norm + eps_insensitive(ranges, epsilon=0.02)",
        data=people.assign(name=[f"person {n}" for n in range(300)]),
    )


def test_errors_are_those_that_the_saved_model_gives_to_ask(result):
    saved, entry = from_bytes(result.density.to_bytes()), result.report["touchstones"]["ranges"]
    misses = {}
    for role in ("train", "fresh"):
        counted = getattr(result.fit.drawn["ranges"], role)
        texts = (counted.functions.describe(n, saved.columns) for n in range(len(counted.targets)))
        misses[role] = np.abs(saved.ask([f"P({text})" for text in texts]) - counted.targets)
        assert entry[role] == pytest.approx(misses[role].mean(), abs=1e-9)
    assert entry["fresh_rms"] == pytest.approx(np.sqrt(np.mean(misses["fresh"] ** 2)))
    assert entry["share_off"] == pytest.approx(np.mean(misses["fresh"] > 0.020001))
    worst = entry["worst"][0]
    assert saved.ask(f"P({worst['query']})") == pytest.approx(worst["model"])
    assert abs(worst["model"] - worst["table"]) == pytest.approx(misses["fresh"].max())


def test_the_report_is_strict_json_that_describes_the_fit(result):
    report = result.report
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert list(report["left_out"]) == ["name"] and list(report["unasked"]) == ["halfspaces"]
    assert report["minimize"] == "eps_insensitive(ranges, epsilon=0.02, power=1) + norm"
    assert report["settings"]["bandwidth"] == 0.3 and report["rows"] == 300


def test_a_result_prints_and_shows_in_a_notebook(result):
    assert len(str(result).splitlines()) <= 30 and "left out: name" in str(result)
    assert "optimal" in repr(result) and "95% bound" in result._repr_html_()


def test_events_have_a_bound_but_no_fresh_error(solved, people, tmp_path):
    (tmp_path / "e.txt").write_text('height>180   and group = "a"\n')
    line = f'touchstone e = events("{tmp_path / "e.txt"}")'
    entry = solved(line, KDE, data=people).report["touchstones"]["e"]
    assert entry["fresh"] is None and entry["reasons"]["fresh"]
    assert entry["bound"] == pytest.approx(entry["train"] + np.sqrt(np.log(80) / 600))
    assert entry["worst"][0]["query"] == 'height>180   and group = "a"'
    assert entry["worst"][0]["table"] == pytest.approx(
        ((people.height > 180) & (people.group == "a")).mean()
    )


def test_a_class_with_no_drawn_functions_has_only_a_fresh_error(solved, people):
    result = solved("touchstone t = orthants(count=0)", KDE, data=people)
    entry = result.report["touchstones"]["t"]
    assert entry["train"] is None and entry["reasons"]["train"] and entry["fresh"] > 0


def test_a_sample_stands_in_for_a_large_closed_form(result, monkeypatch):
    counted = result.fit.drawn["ranges"].fresh
    exact = measuring.measure(result.fit.mixture, counted)
    monkeypatch.setattr(measuring, "EXACT_ENTRIES", 0)
    rough = measuring.measure(result.fit.mixture, counted)
    assert rough.errors.all() and not exact.errors.any()
    assert rough.mean == pytest.approx(exact.mean, rel=0.05)


def test_it_says_when_a_baseline_wins(solved):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=3000)})
    result = solved("model sv_mixture(bandwidth=3)", "minimize norm", data=frame)
    assert set(result.report["unasked"]["boxes"]["beaten_by"]) == {"histograms", "row sample"}
    assert "baseline wins" in str(result)


def test_histograms_know_each_column_and_no_dependence(solved, people):
    one = "touchstone one = boxes(columns=1)"
    two = "touchstone two = boxes(columns=2, on=[height, weight])"
    entries = solved(one, two, KDE, data=people).report["touchstones"]
    assert entries["one"]["baselines"]["histograms"] < 0.003
    assert entries["two"]["baselines"]["histograms"] > 0.01


def test_noise_is_about_the_tables_true_error(solved):
    entries = [
        solved("data marron_wand(1, rows=100)", KDE, f"seed {seed}").report["unasked"]["boxes"]
        for seed in range(30)
    ]
    actual = np.mean([entry["truth"]["table"] for entry in entries])
    assert np.mean([entry["noise"] for entry in entries]) == pytest.approx(actual, rel=0.2)


def test_tuning_scores_are_listed(solved):
    result = solved("data marron_wand(1, rows=40)", "model kde(bandwidth=tune(0.01, 0.5))")
    narrow, wide = result.report["tuning"]["scores"]
    assert wide["score"] < narrow["score"] and result.report["tuning"]["chosen"] == wide["values"]
    assert "tuned kde.bandwidth = 0.5" in str(result)


def test_each_fact_has_its_target_before_and_after(solved, people):
    facts = ["P(weight > 90) = 0.5", 'count(group = "a") = 400', "mean(height) = 175"]
    facts.append('quantile(height, 0.437 | group = "b") = 171')
    result = solved("population 1000", *(f"known {fact}" for fact in facts), data=people)
    known = result.report["known"]
    assert [each["before"] for each in known] == pytest.approx(
        [
            (people.weight.dropna() > 90).mean(),
            1000 * (people.group == "a").mean(),
            people.height.mean(),
            np.quantile(people.height[people.group == "b"], 0.437, method="inverted_cdf"),
        ]
    )
    assert [each["after"] for each in known] == pytest.approx([0.5, 400, 175, 171], rel=1e-5)
    assert known[0]["after"] == pytest.approx(
        result.density.ask("P(weight > 90 | weight is not missing)")
    )
    assert "its reweighted rows" in str(result) and "effective sample size" in str(result)


def test_the_effective_size_counts_rows_that_share_a_component(solved):
    frame = pd.DataFrame({"sex": ["f"] * 80 + ["m"] * 20})
    report = solved('known P(sex = "f") = 0.5', data=frame).report
    assert report["effective_sample_size"] == pytest.approx(1 / (0.25 / 80 + 0.25 / 20), rel=1e-4)
