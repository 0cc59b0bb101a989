"""`fill`, `explain` and whole-row conditions, as a user meets them."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner

import tdl
from tdl.cli import main
from tdl.format.about import About
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.warp import Warp
from tdl.schema.columns import Column


def orders(count, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["jam", "tea"], count)
    net = np.rint(np.where(kind == "tea", 900, 300) + rng.normal(0, 30, count)).astype(int)
    tax = np.rint(net / 5 + rng.normal(0, 4, count)).astype(int)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, count), "D")
    return pd.DataFrame({"kind": kind, "net": net, "tax": tax, "gross": net + tax, "day": day})


@pytest.fixture(scope="module")
def density():
    return tdl.solve(tdl.parse("minimize nll"), data=orders(800, 0)).density


def test_gaps_are_filled_and_all_else_is_kept(density):
    truth = orders(6, 1).set_axis(list("uvwxyz")).assign(note=list("abcdef"))
    rows = truth.astype({"kind": "category", "net": "Int64", "gross": float})
    rows.loc["u", "kind"] = rows.loc["v", "net"] = rows.loc["w", "gross"] = None
    rows.loc["x", "day"] = pd.NaT
    before, filled = rows.copy(), density.fill(rows, interval=True)
    pd.testing.assert_frame_equal(rows, before)
    assert filled.dtypes[:6].tolist() == rows.dtypes.tolist()
    exact = ["kind", "net", "tax", "gross", "note"]
    assert filled[exact].to_numpy().tolist() == truth[exact].to_numpy().tolist()
    assert filled.loc["x", "day_low"] < filled.loc["x", "day"] < filled.loc["x", "day_high"]
    assert (
        filled["kind_probability"].notna().sum() == 1 and filled.loc["u", "kind_probability"] > 0.9
    )


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table, lambda rows: rows.to_dict("list")])
def test_a_named_column_is_predicted_whether_or_not_the_rows_have_it(density, form):
    truth = orders(20, 2)
    for rows in (truth.drop(columns="kind"), truth.assign(kind="jam")):
        assert density.fill(form(rows), "kind")["kind"].tolist() == truth["kind"].tolist()


def test_a_cell_that_the_model_cannot_take_is_kept_and_named(density):
    rows = orders(3, 3).astype({"tax": float})
    rows.loc[0, ["kind", "tax"]] = "rum", np.nan
    rows.loc[1, "net"] += 400
    with pytest.warns(tdl.TdlWarning, match="not among its categories"):
        filled, explained = density.fill(rows), density.explain(rows)
    assert filled.loc[0, "kind"] == "rum" and filled.loc[0, "tax"] == orders(3, 3).loc[0, "tax"]
    assert explained["column"][:2].tolist() == ["kind", "net"]
    assert explained["expected"][:2].tolist() == [orders(3, 3)["kind"][0], rows["net"][1] - 400]
    assert explained["percentile"][:2].max() == 0 < explained["percentile"][2]


def test_the_models_own_rows_have_even_percentiles_with_or_without_gaps(density):
    rows = density.sample(1000, seed=5)
    for own in (rows, rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)):
        found = density.explain(own)["percentile"].quantile([0.1, 0.5, 0.9])
        np.testing.assert_allclose(found, [10, 50, 90], atol=5)


def test_a_condition_is_known_of_every_row(density):
    tea, rows = density.given("kind = tea and day >= '2024-02-20'"), orders(40, 5)
    rows = rows[rows["kind"] == "tea"][:3].assign(day=pd.Timestamp("2024-02-22"))
    filled = tea.fill(rows.assign(net=np.nan, tax=np.nan, gross=np.nan, day=pd.NaT), "kind", True)
    assert (filled["kind"] == "tea").all() and filled["net"].between(880, 920).all()
    assert (filled["day_low"] >= "2024-02-20").all()
    rows.iloc[0, 4] = pd.Timestamp("2024-01-15")
    explained = tea.explain(rows)
    assert explained["column"].iloc[0] == "day" and explained["percentile"].iloc[0] == 0
    assert explained["percentile"].iloc[1:].min() > 0
    found = tea.explain(tea.sample(500, seed=1))["percentile"].quantile([0.1, 0.5, 0.9])
    np.testing.assert_allclose(found, [10, 50, 90], atol=7)


def test_what_cannot_be_done_is_refused(density):
    rows = orders(2, 4)
    with pytest.raises(tdl.QueryError, match="did you mean 'kind'"):
        density.fill(rows, "kin")
    with pytest.raises(tdl.DataError, match="no column 'net'"):
        density.fill(rows.drop(columns="net"))
    with pytest.raises(tdl.QueryError, match="joined by `and`"):
        density.given("net > 500 or kind = jam").explain(rows)
    assert len(density.fill(rows[:0])) == len(density.explain(rows[:0])) == 0


def test_the_commands_keep_the_files_own_text(density, tmp_path):
    density.save(model := tmp_path / "m.tdlm")
    (table := tmp_path / "t.csv").write_text(
        "id,kind,net,tax,gross,day\n007,,900,180,,2024-02-01\n=1+1,jam,905,181,1086,2024-02-02\n"
    )
    lines = CliRunner().invoke(main, ["fill", str(model), str(table)]).stdout.splitlines()
    assert lines[1:] == ["007,tea,900,180,1080,2024-02-01", "'=1+1,jam,905,181,1086,2024-02-02"]
    options = ["--column", "kind", "--interval"]
    text = CliRunner().invoke(main, ["fill", str(model), str(table), *options]).stdout
    assert pd.read_csv(io.StringIO(text))["kind_probability"].min() > 0.9
    text = CliRunner().invoke(main, ["score", str(model), str(table), "--explain"]).stdout
    assert text.splitlines()[0] == "logpdf,percentile,column,expected"
    assert text.splitlines()[2].endswith(",kind,tea")


@pytest.mark.parametrize("count", [6, 120])
def test_a_condition_may_name_every_cell_of_a_wide_row(count):
    """Each cell has a mass of about 1e-4, and favours the second component a little."""
    columns = [Column(f"c{n}", "integer", step=1) for n in range(count + 1)]
    centres, scale = np.array([0.0, 0.1]), Warp.linear(0, 4000)
    factors = tuple(Numeric(column, scale, centres, np.ones(2)) for column in columns)
    density = tdl.Density(Mixture(Components(factors), np.full(2, 0.5)), About())
    condition = " and ".join(f"c{n} = 400" for n in range(1, count + 1))
    second = 1 / (1 + np.exp(-count * 0.005))
    assert density.ask(f"mean(c0 | {condition})") == pytest.approx(400 * second, rel=1e-5)
    assert density.sample(2, given=condition)["c1"].tolist() == [400, 400]
    with pytest.raises(tdl.QueryError, match="almost no mass"):
        density.ask(f"mean(c0 | {condition} and c0 > 40000)")
