"""Merged and updated models stand for all their rows, keep to size, and know their errors."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tdl
from tdl.accuracy.cases import Cases, GroupCases
from tdl.cli import main
from tdl.io.writing import decode
from tdl.schema.columns import Column
from tdl.updating import merging, parts
from tdl.updating.inheritance import of_sample
from tdl.updating.parts import Part
from tdl.updating.uniting import united

QUICK = "minimize nll\nmodel tailored_mixture(components=12)"


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(merging, "_OVERSAMPLING", 4)


def test_an_update_has_the_new_labels_and_dates_and_honest_intervals(model, orders, tmp_path):
    new = orders(1000, first=60, days=30, seed=1, shops="bcd")
    new.loc[:99, "items"] = None
    new.to_csv(tmp_path / "new.csv", index=False)
    model.save(path := tmp_path / "m.tdlm")
    result = CliRunner().invoke(
        main, ["update", str(path), str(tmp_path / "new.csv"), "-o", str(path)]
    )
    assert result.exit_code == 0 and path.stat().st_size <= 1024
    updated, frame = tdl.load(path), pd.concat([orders(2000), new])
    assert (updated.about.rows, updated.about.population, updated.about.size) == (3000, 3000, 1024)
    assert updated.ask("count(day > '2024-03-30')") == 0
    assert updated.ask("count(items is missing)") == pytest.approx(100, rel=0.2)

    def cells(key, values):
        text = f"SELECT {key} m, shop, count(*) size, avg(price) mean FROM t GROUP BY 1, 2"
        true = frame.groupby([values.rename("m"), "shop"]).price.agg(["size", "mean"])
        found = updated.sql(text, interval=True).set_index(["m", "shop"])
        return true.add_suffix("_true").join(found)

    months = cells("month(day)", frame.day.dt.month)
    every = pd.concat([months, cells("floor(day(day) / 4)", frame.day.dt.day // 4)])
    for name in ("size", "mean"):
        held = every[f"{name}_true"].between(every[f"{name}_low"], every[f"{name}_high"])
        assert held.mean() > 0.85
        assert np.median(np.abs(months[name] / months[f"{name}_true"] - 1)) < 0.08


def test_a_merge_adds_up_rows_and_inherits_its_parents_errors(model):
    vague = replace(model.about.accuracy, offsets=model.about.accuracy.offsets + 3)
    other = tdl.Density(model.view.mixture, replace(model.about, accuracy=vague, population=6000))
    other = other.marginal(["price", "shop", "day", "items"])
    merged = tdl.merge([model, other], "0.9 KB", spec=tdl.parse(QUICK))
    assert len(merged.to_bytes()) <= 921 and merged.about.rows == 4000
    texts = ["count(shop = a and items > 2)", "mean(price | shop = c)"]
    assert merged.ask(texts) == pytest.approx(model.ask(texts) * [4, 1], rel=0.05)
    for ours, theirs in zip(merged.answers(texts), other.answers(texts), strict=True):
        assert 0.5 < (ours.high - ours.low) / (theirs.high - theirs.low) < 2


def test_a_samples_accuracy_is_its_standard_errors(model):
    sample = of_sample(model.about.accuracy, 500)
    cases = Cases(np.array([0.1, 0.5]), np.ones(2), np.full((2, 4), 0.7))
    means = GroupCases(cases, np.array([2, 3]), np.array([0.5, 2.0]), np.ones(2))
    assert sample.angles(cases) == pytest.approx(2.1 / np.sqrt(500))
    errors = means.spread / np.sqrt(500 * cases.share)
    assert sample.deviations(means) == pytest.approx(2.1 * errors, rel=0.03)


def test_a_model_without_intervals_gives_one_without():
    old = tdl.load(Path(__file__).parents[1] / "formats/1/kde.tdlm")
    with pytest.warns(tdl.TdlWarning, match="no intervals"):
        merged = tdl.merge(
            [old, old], spec=tdl.parse("minimize nll\nmodel tailored_mixture(components=2)")
        )
    assert merged.about.accuracy is None and merged.about.rows == 2 * old.about.rows


def test_what_cannot_be_added_is_refused_before_any_fit(model, orders):
    labelled = tdl.solve(
        tdl.parse("model kde"), data=orders(20).astype({"items": str}).assign(items="x")
    ).density
    for attempt, cause in [
        (lambda: tdl.merge([]), "one or more densities"),
        (lambda: tdl.merge([model, model.marginal("shop")]), "model 2 has no column 'day'"),
        (lambda: tdl.merge([model, labelled]), "'items' is integer.* but category in model 2"),
        (lambda: tdl.merge([model.given("items > 1")]), "has a condition"),
        (lambda: tdl.merge([model], size="large"), "is not a size"),
        (lambda: tdl.merge([model], size=999, spec=tdl.parse("model kde")), "kde has no `size`"),
        (lambda: model.update(orders(9).drop(columns="price")), "no column 'price'"),
        (lambda: model.update(orders(9).assign(price="free")), "free"),
        (lambda: model.update(orders(0)), "no rows"),
    ]:
        with pytest.raises(tdl.InputError, match=cause):
            attempt()


def part(column, cells):
    values = np.array(cells, float)[:, None]
    return Part((column,), values, np.full(len(cells), 1 / len(cells)), *[len(cells)] * 3)


def shown(own):
    return decode(own.values, own.columns).iloc[:, 0]


def test_a_label_that_one_part_pools_gets_its_share_of_that_pool():
    pooled = part(Column("g", "category", levels=("b", "(other)"), pooled=4), [0] + [1] * 8)
    named = part(Column("g", "category", levels=("a", "b")), [0, 1])
    first, second = united([pooled, named], "12")
    assert shown(first).value_counts().to_dict() == {"(other)": 6, "a": 2, "b": 1}
    assert shown(second).tolist() == ["a", "b"] and first.columns[0].pooled == 3
    assert shown(united([pooled, named], "12", naming=False)[1]).tolist() == ["(other)", "b"]


@pytest.mark.parametrize(
    ("column", "old", "new", "expected"),
    [
        (Column("x", step=0.5, low=0.0, high=9.0), [0, 1.5], [2, 3], {"step": 0.5, "high": 9.0}),
        (Column("x", step=0.5, low=0.0, high=9.0), [0, 1.5], [2, 30], {"low": 0, "high": np.inf}),
        (
            Column("x", "integer", step=1.0),
            [1, 2, 3] * 9,
            [1.5, 2.5] * 9,
            {"kind": "real", "step": 0.5},
        ),
        (Column("x", atoms=(0.0,)), [0, 0, np.pi], [np.e], {"step": 0, "atoms": (0.0,)}),
        (Column("x", "date", step=1.0, high=19e3), [19e3], [19_002], {"high": 19_002}),
        (Column("x", "integer", step=1.0, offset=2**60), [0, 1], [np.nan], {"offset": 2**60}),
    ],
)
def test_united_numbers_keep_their_grid_and_bounds_as_far_as_new_values_allow(
    column, old, new, expected
):
    parts_ = united([part(column, old), part(column.plain(), new)], "12")
    assert {key: getattr(parts_[0].columns[0], key) for key in expected} == expected
    np.testing.assert_array_equal(np.concatenate([x.values[:, 0] for x in parts_]), old + new)


def test_new_rows_may_have_empty_columns(model, orders):
    new = parts.read(orders(5).assign(shop=None, price=np.nan, day=None), model.columns)
    assert np.isnan(new.values).all(axis=0).tolist() == [True, True, False, True]
