"""The report reveals what a model has wrong, in queries that can be pasted."""

import numpy as np
import pandas as pd
import pytest

import tdl
from tdl.cli.answers import for_people
from tdl.density import Answer
from tdl.report.baselines import fair_sample
from tdl.report.model import describe_model
from tdl.report.terminal import model_text


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    kind = rng.choice(["sale", "fraud"], 2000, p=[0.95, 0.05])
    return pd.DataFrame(
        {
            "kind": kind,
            "the {amount}": np.round(rng.normal(50 + 800 * (kind == "fraud"), 10)),
            "shop": rng.choice(list("abc"), 2000),
        }
    )


@pytest.fixture(scope="module")
def blind(solved, frame):
    """One component knows no dependence."""
    return solved("model tailored_mixture(components=1, rules=false)", "minimize nll", data=frame)


def test_a_missed_dependence_is_the_worst_pair_and_the_worst_mean(blind):
    accuracy = blind.report["accuracy"]
    assert accuracy["pairs"][0]["columns"] == ["kind", "the {amount}"]
    assert accuracy["pairs"][0]["distance"] > 0.05
    assert accuracy["worst_means"][0]["table"] > 800 > 4 * accuracy["worst_means"][0]["model"]
    assert str(blind).startswith("Against its table, the model is typically off by")


def test_the_worst_queries_can_be_pasted(blind):
    accuracy = blind.report["accuracy"]
    for miss in [*accuracy["worst_counts"], *accuracy["worst_means"], *accuracy["pairs"]]:
        assert blind.density.ask(miss["query"]) == pytest.approx(miss["model"], rel=1e-6)
    assert accuracy["worst_counts"][0]["query"] in str(blind)


def test_the_file_keeps_the_typical_errors(blind, tmp_path):
    blind.density.save(tmp_path / "m.tdlm")
    shown = describe_model(tdl.load(tmp_path / "m.tdlm"))
    measured = blind.report["accuracy"]["large_counts"]["model"]["median"]
    assert shown["typical_errors"]["large_counts"] == pytest.approx(measured, rel=0.03)
    assert "on counts of 100 rows" in model_text(shown)


def test_the_row_sample_pays_bits_for_labels_and_steps(blind):
    # One bit for the kind, 1.6 for the shop, and at most 10 for the amount.
    assert 600 < fair_sample(blind.fit.plan.table, 1000, np.random.default_rng(0)).rows < 1000


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((61012.345, 59870.1, 62210.9), "61,000  (95%: 59,800 to 62,300)"),
        ((0.123456, 0.1012, 0.1488), "0.123  (95%: 0.101 to 0.149)"),
        ((0.0, 0.0, 0.0), "0  (the same in the table)"),
    ],
)
def test_a_terminal_shows_the_digits_that_matter(numbers, text):
    assert for_people(Answer("", numbers[0], "exact", 0.0, *numbers[1:])) == text
