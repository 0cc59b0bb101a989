from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tdl.errors import DataError
from tdl.io.table_file import TableFile
from tdl.schema.declared import Category, Integer, Real
from tdl.table.loading import load_table
from tdl.table.sources import Gaussians, MarronWand


@pytest.mark.parametrize("number", range(1, 16))
def test_marron_wand_rows_follow_their_truth(number):
    table = load_table(MarronWand(number, rows=4000), seed=number)
    truth = table.truth

    def cdf(x):
        return stats.norm.cdf(x[:, None], truth.centres.T, truth.widths.T) @ truth.weights

    assert truth.weights.sum() == pytest.approx(1)
    assert stats.kstest(table.values[:, 0], cdf).pvalue > 1e-3
    assert [(column.name, column.describe()) for column in table.columns] == [("x", "real")]


def test_marron_wand_parameters():
    claw = MarronWand("Claw").truth
    assert claw.centres.ravel().tolist() == [0, -1, -0.5, 0, 0.5, 1]
    assert claw.widths.ravel().tolist() == [1, 0.1, 0.1, 0.1, 0.1, 0.1]
    comb = MarronWand("smooth comb").truth
    assert comb.centres.ravel() * 21 == pytest.approx([-31, 17, 41, 53, 59, 62])
    assert (
        MarronWand("skewed").truth.centres[-1, 0] == MarronWand(2).truth.centres[-1, 0] == 13 / 12
    )


def test_gaussians_are_repeatable_and_keep_their_truth_by_column():
    source = Gaussians(((0, 10), (4, 20)), sd=(1, 2), rows=5000, weights=(1, 3))
    table = load_table(source, seed=1)
    assert table.values.mean(axis=0) == pytest.approx([3, 17.5], abs=0.2)
    assert np.array_equal(table.values, load_table(source, seed=1).values)
    assert not np.array_equal(table.values, load_table(source, seed=2).values)
    second = load_table(source, declared={"x2": None}, only=True, seed=1)
    assert np.array_equal(second.values[:, 0], table.values[:, 1])
    assert second.truth.centres.tolist() == [[10], [20]]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: MarronWand("clw"), "did you mean 'claw'"),
        (lambda: MarronWand(16), "1 to 15"),
        (lambda: Gaussians(((0, 0), (1,))), "same length"),
        (lambda: Gaussians((0, 1), sd=(1, 2, 3)), "one for each"),
        (lambda: Gaussians((0, 1), weights=(1, -1)), "negative"),
        (lambda: TableFile(Path("a"), decimal=",", thousands=","), "must differ"),
        (lambda: TableFile(Path("a"), encoding="klingon"), "not a text encoding"),
        (lambda: Real(min=2, max=1), "above max"),
        (lambda: Category((1, "1")), "twice"),
    ],
)
def test_bad_options(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_a_small_discrete_domain_is_its_whole_grid():
    declared = {"sex": Category(("m", "f")), "dose": Real(0.1, 0.3, 0.1)}
    table = load_table(None, declared=declared)
    assert table.domain
    assert table.columns[0].levels == ("m", "f")
    assert table.values.tolist() == [[s, d] for s in (0, 1) for d in (0.1, 0.2, 0.3)]


def test_a_large_domain_has_level_margins():
    declared = {"x": Real(2, 4), "age": Integer(18, 94), "kind": Category(("a", "b", "c"))}
    x, age, kind = load_table(None, declared=declared).values.T
    assert 4096 <= len(x) <= 16_384
    assert np.unique(age).tolist() == list(range(18, 95))
    assert all(np.ptp(np.unique(v, return_counts=True)[1]) == 0 for v in (age, kind))
    assert x.mean() == pytest.approx(3)
    assert np.mean((x < 3) & (kind == 0)) == pytest.approx(1 / 6, abs=1e-3)


@pytest.mark.parametrize("kind", [None, Real(min=0), Category()])
def test_a_domain_needs_bounds_or_levels(kind):
    with pytest.raises(DataError, match="column 'open' needs"):
        load_table(None, declared={"x": Real(0, 1), "open": kind})
