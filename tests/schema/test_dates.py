import datetime as dt
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import tdl
from tdl.cli.ask import ask
from tdl.density import from_bytes
from tdl.errors import DataError
from tdl.io.table_file import TableFile
from tdl.io.writing import decode, write_csv
from tdl.schema.declared import Date, Datetime
from tdl.table import loading
from tdl.table.encoding import encode
from tdl.table.loading import load_table


def load(cells, kind=None, **options):
    declared = {"v": kind} if kind else {}
    return load_table(TableFile("unread", **options), frame={"v": cells}, declared=declared)


def shown(table):
    return [table.columns[0].format(x) for x in table.values[:, 0] if x == x]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-12-31", "NA", "2024/1/2"], ["2024-12-31", "2024-01-02"]),
        (["01.02.2024", "31.12.2024"], ["2024-02-01", "2024-12-31"]),
        (["01/02/2024", "12/31/24"], ["2024-01-02", "2024-12-31"]),
        (["Mar-2018", "April 2018", "1987 Jan"], ["2018-03-01", "2018-04-01", "1987-01-01"]),
        (["5-Mar-18", "Tue, March 6th, 2018"], ["2018-03-05", "2018-03-06"]),
        (["2024 Q2", "2024-W02", "2024-07"], ["2024-04-01", "2024-01-08", "2024-07-01"]),
        (["2024-03-01 00:00:00"], ["2024-03-01"]),
        (
            ["1/13/2024 12:05 AM", "1/2/2024 1:30 pm"],
            ["2024-01-13T00:05:00", "2024-01-02T13:30:00"],
        ),
        (["2024-03-01T09:30:00.25Z"], ["2024-03-01T09:30:00.250000+00:00"]),
        (["2024-03-01 09:30-03:30"], ["2024-03-01T09:30:00-03:30"]),
        (
            ["2024-03-01T09:30+0100", "2024-07-01 09:30:00 +02"],
            ["2024-03-01T08:30:00+00:00", "2024-07-01T07:30:00+00:00"],
        ),
        (["9999-12-31", "0001-01-01"], ["9999-12-31", "0001-01-01"]),
        (
            [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5, 30)],
            ["2024-01-01T00:00:00", "2024-01-01T05:30:00"],
        ),
        ([dt.date(1900, 2, 28), None], ["1900-02-28"]),
        (np.array(["2024-05", "NaT"], "datetime64[M]"), ["2024-05-01"]),
        (pd.Series(pd.period_range("2024-01", periods=2, freq="M")), ["2024-01-01", "2024-02-01"]),
        (
            pl.Series([dt.datetime(2024, 7, 1, 9)]).dt.replace_time_zone("Europe/Paris"),
            ["2024-07-01T09:00:00+02:00"],
        ),
    ],
)
def test_dates_in_any_usual_form(cells, expected):
    assert shown(load(cells)) == expected


def test_options_and_declarations():
    assert shown(load(["01/02/2024"], dates="%d/%m/%Y")) == ["2024-02-01"]
    assert shown(load(["01/02/2024 9:00"], dates="%m/%d/%Y")) == ["2024-01-02T09:00:00"]
    assert shown(load([45657.5], Datetime(), dates="excel")) == ["2024-12-31T12:00:00"]
    assert shown(load(["Mar-18"], dates="%b-%y")) == ["2018-03-01"]
    assert (
        shown(load([20240229], Date())) == shown(load([20240229], dates="%Y%m%d")) == ["2024-02-29"]
    )
    assert shown(load(["2024-03-01T23:30-05:00"], Date())) == ["2024-03-01"]
    mixed = load(["2024-07-01 09:00", "2024-07-01T09:00Z"], Datetime(zone="Europe/Paris"))
    assert shown(mixed) == ["2024-07-01T09:00:00+02:00", "2024-07-01T11:00:00+02:00"]


def test_another_column_shows_which_comes_first():
    table = load_table(None, frame={"a": ["01/02/2024"] * 2, "b": ["03/02/2024", "13/02/2024"]})
    assert shown(table) == ["2024-02-01"] * 2


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        (["01/02/2024", "03/04/2024"], None, "row 1, column 'v': '01/02/2024' could.*\n.*dates="),
        (["2024-02-28", "2024-02-29", "2024-02-30"], None, "row 3, .* is not a date"),
        (["13/01/2024", "02/01/2024", "01/14/2024"], None, "row 3, .* is not a date"),
        (["2024-02-28", "2024-02-29", "TBD"], None, 'missing="TBD"'),
        (["2024-07-01 09:00", "2024-07-01T09:00Z"], None, "row 2, .* has a time zone"),
        (["2023-12-31"], Date(min="2024-01-01"), "below its minimum of 2024-01-01"),
        ([1.5, 2.5], Date(), "row 1, .* is not a date"),
    ],
)
def test_doubtful_dates_name_the_cell(cells, kind, message):
    with pytest.raises(DataError, match=message):
        load(cells, kind)


def test_seasons_are_labels():
    assert not load([f"{y}-{(y + 1) % 100:02}" for y in range(2005, 2016)] * 2).columns[0].numeric


@pytest.mark.parametrize(
    ("frequency", "step", "period"),
    [
        ("D", "1 day", 7),
        ("W", "7 days", 0),
        ("MS", "1 month", 0),
        ("ME", "1 month", 0),
        ("QE", "3 months", 0),
        ("YS", "12 months", 0),
        ("h", "1 hour", 168),
        ("15min", "15 minutes", 672),
    ],
)
def test_samples_lie_on_the_calendar_of_the_rows(frequency, step, period):
    calendar = pd.date_range("1960-01-01", periods=260, freq=frequency)
    density = tdl.solve(tdl.parse("model kde"), data={"v": calendar[100:160]}).density
    (column,) = (density := from_bytes(density.to_bytes())).columns
    assert (column.describe_step(), column.period) == (step, period)
    assert density.sample(300, seed=0).v.isin(calendar).all()
    before, on, both = density.ask([f'P(v {op} "{calendar[130]}")' for op in ("<", "=", "<=")])
    assert (before + on, on) == (pytest.approx(both), pytest.approx(1 / 60, rel=0.05))


def test_one_late_row_off_the_calendar_is_held(monkeypatch):
    monkeypatch.setattr(loading, "HELD_ROWS", 50)
    days = np.tile(pd.date_range("2020-01-01", periods=24, freq="MS").to_numpy(), 200)
    days[-30] += np.timedelta64(3, "D")
    assert load(days).columns[0].step == 1


@pytest.fixture(scope="module")
def orders():
    random = np.random.default_rng(0)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(366, size=400), "D")
    hours = pd.to_timedelta(random.integers(24, size=400), "h")
    at = (day + hours).tz_localize("UTC").tz_convert("America/New_York")
    frame = {"day": day, "due": day + pd.to_timedelta(random.integers(60, size=400), "D"), "at": at}
    return pd.DataFrame(frame)


@pytest.fixture(scope="module")
def density(orders):
    return from_bytes(tdl.solve(tdl.parse("model kde"), data=orders).density.to_bytes())


def test_dates_answer_as_their_day_numbers_do(orders):
    numbers = {name: (orders[name] - pd.Timestamp(0)).dt.days for name in ("day", "due")}
    by_hand, dated = (
        tdl.solve(tdl.parse("model kde"), data=data).density
        for data in (numbers, orders[["day", "due"]])
    )
    queries = [
        "count(day >= {0})",
        "count({0} <= day < {1})",
        "count(day between {0} and {1})",
        "P(day in ({0}, {1}) or due = {0})",
        "P(day > {1} - 7)",
        "mean(due - day | day < {0})",
        "P(due - day > 30)",
    ]
    expected = by_hand.ask([query.format(19783, 19875) for query in queries])
    found = dated.ask([query.format('"2024-03-01"', '"2024-06-01"') for query in queries])
    assert found == pytest.approx(expected, rel=1e-9)


def test_times_compare_across_zones(density):
    spellings = ["2024-06-01T08:00", "2024-06-01T12:00Z", "2024-06-01T21:00+09:00"]
    same = density.ask([f'P(at < "{text}")' for text in spellings])
    assert np.ptp(same) == 0 and density.ask('P(at < "2024-06-01T08:00Z")') < same[0]


def test_answers_are_dates(density, orders, tmp_path):
    mean, late, share = density.ask(["mean(day)", "quantile(at, 0.9)", 'P(day < "2024-07-01")'])
    assert abs(pd.Timestamp(mean) - orders.day.mean()) < pd.Timedelta(days=1)
    assert str(late.tzinfo) == "America/New_York" and 0.4 < share < 0.6
    density.save(path := tmp_path / "m.tdlm")
    assert CliRunner().invoke(ask, [str(path), "mean(day)"]).stdout == f"{mean.isoformat()}\n"
    (record,) = json.loads(
        CliRunner().invoke(ask, [str(path), "--json", "quantile(at, 0.9)"]).stdout
    )
    assert record["value"] == late.isoformat()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("P(day > 2024-06-01)", "holds dates, and is used here as a number"),
        ("P(day in (2024))", "holds dates"),
        ("mean(day + due)", "holds dates"),
        ('P(day > "1/6/2024")', "not a date in ISO 8601"),
        ('P(day > "2024-06-01T00:00Z")', "has a time zone, but the column has none"),
        ("P(at > day)", "only one of"),
    ],
)
def test_a_date_is_never_taken_for_a_number(density, query, message):
    with pytest.raises(tdl.QueryError, match=message):
        density.ask(query)


def test_samples_keep_their_types_and_read_back(density):
    rows = density.sample(50, seed=0, given='day >= "2024-12-01"')
    assert rows.day.min() >= pd.Timestamp("2024-12-01")
    assert str(rows["at"].dt.tz) == "America/New_York"
    values, notes = encode(rows, density.columns)
    write_csv(text := io.StringIO(), values, density.columns)
    written = pd.read_csv(io.StringIO(text.getvalue()))
    assert written["at"][0] == rows["at"][0].isoformat() and not notes
    pd.testing.assert_frame_equal(
        decode(encode(written, density.columns)[0], density.columns), rows
    )
    assert np.isfinite(density.logpdf(written)).all()


def test_plots_show_dates(density, orders):
    picture = density.plot("day", "at", data=orders)
    picture.draw_without_rendering()
    assert "Jul" in [text.get_text() for text in picture.axes[0].get_xticklabels()]


@pytest.mark.parametrize("family", ["tailored_mixture(size=2 KB)", "sv_mixture", "hyperkernel"])
def test_every_family_takes_dates(orders, family):
    rows = orders[["day"]][:60]
    density = tdl.solve(tdl.parse(f"model {family}"), data=rows).density
    assert abs(pd.Timestamp(density.ask("mean(day)")) - rows.day.mean()) < pd.Timedelta(days=15)
    sampled = density.sample(20, seed=0).day
    assert (sampled == sampled.dt.normalize()).all()


def test_known_dates(orders, tmp_path):
    (tmp_path / "f.csv").write_text('query;value\nP(day < "2024-03-01");12,5%\n')
    spec = 'known mean(day) = "2024-08-01"\nknown table("f.csv", separator=";")'
    density = tdl.solve(tdl.parse(spec, folder=tmp_path), data=orders[["day"]]).density
    assert density.ask("mean(day)") == dt.date(2024, 8, 1)
    assert density.ask('P(day < "2024-03-01")') == pytest.approx(0.125, abs=1e-4)
    with pytest.raises(tdl.SpecError, match="must be a date in quotes"):
        tdl.solve(tdl.parse("known mean(day) = 2024"), data=orders)


def test_a_domain_of_dates():
    table = load_table(None, declared={"day": Date("2024-02-28", "2024-03-01")})
    assert shown(table) == ["2024-02-28", "2024-02-29", "2024-03-01"]
