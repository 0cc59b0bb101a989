"""`compare` passes rows like the model's, and names what is wrong with others."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import chi2_contingency

import tdl
from tdl.cli import main
from tdl.updating import comparing, parts


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(parts, "most_rows", lambda columns: 20_000)


def test_new_rows_of_the_same_kind_raise_few_alarms(model, orders):
    sizes = [1000] * 16 + [10_000] * 3 + [100_000]
    alarms = [model.compare(orders(size, seed=n + 1)).changed for n, size in enumerate(sizes)]
    assert sum(alarms) <= 1


@pytest.mark.parametrize(
    ("fault", "event"),
    [
        (lambda rows: rows[rows.shop != "b"], 'shop = "b"'),
        (lambda rows: rows.assign(shop=rows.shop.mask(rows.index < 90, "new")), 'shop = "new"'),
        (lambda rows: rows.assign(price=rows.price.mask(rows.index < 300)), "price is missing"),
        (lambda rows: rows.assign(shop=None), "shop is missing"),
        (lambda rows: rows.assign(price=rows.price * 1.5), "price "),
        (lambda rows: rows.assign(items=rows["items"] / 12), "items "),
        (lambda rows: rows.assign(items=np.roll(rows["items"], 1)), "items and price go together"),
    ],
)
def test_a_fault_is_named_first(model, orders, fault, event):
    drift = model.compare(fault(orders(3000, seed=1)))
    assert drift.changed and drift.events[0].changed and drift.events[0].event.startswith(event)


def test_a_change_of_units_is_found_in_a_column_that_is_mostly_zero():
    rng = np.random.default_rng(0)
    loss = np.where(rng.random(23_000) < 0.05, rng.normal(1900, 300, 23_000).round(), 0)
    density = tdl.solve(tdl.parse("minimize nll"), data={"loss": loss[3000:]}).density
    assert not density.compare({"loss": loss[:3000]}).changed
    drift = density.compare({"loss": 1.6 * loss[:3000]})
    assert any(own.changed and own.event.startswith("loss >= ") for own in drift.events)


def test_later_dates_and_ignored_columns_are_no_change(model, orders):
    later = orders(3000, first=60, days=1, seed=1)
    assert not (drift := model.compare(later)).changed and "later dates" in drift.notes[0]
    assert model.compare(orders(3000, first=10, days=1, seed=1)).changed
    assert not model.compare(later.drop(columns="price"), ignore="price").changed
    with pytest.raises(tdl.InputError, match="no column 'cost'"):
        model.compare(later, ignore="cost")


def test_the_command_takes_a_table_or_a_model(model, orders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.tdlm")
    rows = orders(300, seed=1, shops="ab")
    rows.to_csv("new.csv", index=False)
    tdl.solve(tdl.parse("model kde"), data=rows).density.save("other.bin")

    def run(*words):
        return (
            CliRunner().invoke(main, ["compare", "m.tdlm", *words], catch_exceptions=False).stdout
        )

    assert run("m.tdlm").startswith("not changed\n")
    for other in ("new.csv", "other.bin"):
        drift = json.loads(run(other, "--json"))
        first = drift["events"][0]
        assert drift["changed"] and (first["event"], first["observed"]) == ('shop = "c"', 0)
        assert first["expected"] == pytest.approx(model.ask("P(shop = c)"), abs=1e-3)


def test_the_score_is_the_root_of_the_likelihood_ratio_statistic():
    statistic = chi2_contingency([[30, 970], [20, 180]], correction=False, lambda_=0).statistic
    score = comparing._likelihood_ratio(np.array([[0.03], [0.1]]), np.array([1000, 200]))
    assert score == pytest.approx(np.sqrt(statistic), abs=1e-3)
