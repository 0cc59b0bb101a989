"""Intervals hold the table's own answers, and standard errors agree with a bootstrap's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tdl
from tdl.accuracy.cases import parts
from tdl.density import from_bytes

ROWS = 3000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    shop = rng.choice(list("abcdef"), ROWS, p=[0.4, 0.3, 0.15, 0.1, 0.04, 0.01])
    start = rng.integers(0, 200, ROWS)
    return pd.DataFrame(
        {
            "shop": shop,
            "price": rng.lognormal(2 + (shop == "c") + np.sin(start / 20) / 2, 0.5),
            "start": start,
            "end": start + rng.poisson(4, ROWS),
        }
    )


@pytest.fixture(scope="module")
def model(frame):
    content = tdl.solve(
        tdl.parse("model tailored_mixture(size=1 KB)"), data=frame
    ).density.to_bytes()
    assert len(content) <= 1024
    return from_bytes(content)


def asked(frame, kind):
    """Queries by shop and period, with pandas's answers."""
    for shop in "abcde":
        for first in range(0, 200, 25):
            group = f"shop = {shop} and start between {first} and {first + 24}"
            rows = frame[(frame.shop == shop) & frame.start.between(first, first + 24)]
            yield {
                "count": (f"count({group})", len(rows)),
                "share": (f"P(price > 9 | {group})", (rows.price > 9).mean()),
                "sum": (f"sum(price | {group})", rows.price.sum()),
                "mean": (f"mean(price | {group})", rows.price.mean()),
                "quantile": (
                    f"quantile(price, 0.7 | {group})",
                    np.quantile(rows.price, 0.7, method="inverted_cdf"),
                ),
            }[kind]


@pytest.mark.parametrize("kind", ["count", "share", "sum", "mean", "quantile"])
def test_intervals_hold_the_tables_answers_and_are_not_far_wider_than_the_errors(
    model, frame, kind
):
    texts, true = zip(*asked(frame, kind), strict=True)
    low, value, high = np.array([(a.low, a.value, a.high) for a in model.answers(texts)]).T
    assert ((low <= value) & (value <= high)).all()
    assert np.mean((low <= true) & (true <= high)) >= 0.85
    assert np.median(high - low) / 2 < 10 * np.median(np.abs(value - true))


def test_standard_errors_are_a_bootstraps(model, frame):
    def statistics(rows):
        own = rows.price[rows.shop == "b"]
        return [len(own), (own > 9).mean(), own.sum(), own.mean(), own.median()]

    texts = ["count(shop = b)", "P(price > 9 | shop = b)", "sum(price | shop = b)"]
    texts += ["mean(price | shop = b)", "quantile(price, 0.5 | shop = b)"]
    resampled = [statistics(frame.sample(frac=1, replace=True, random_state=n)) for n in range(300)]
    ses = [answer.se for answer in model.answers(texts)]
    assert ses == pytest.approx(np.std(resampled, axis=0), rel=0.25)


def test_every_way_to_ask_gives_the_same_interval(model):
    ways = [
        *model.answers(["count(price > 9 | shop = b)", "count(price + 0 > 9 and shop = b)"]),
        *model.given("shop = b").answers("count(price > 9)"),
    ]
    folded = from_bytes(model.given("shop = b").marginal("price").to_bytes())
    for way in ways[1:]:
        assert (way.low, way.high, way.se) == pytest.approx((ways[0].low, ways[0].high, ways[0].se))
    (way,) = folded.answers("count(price > 9)")
    assert (way.low, way.high) == pytest.approx((ways[0].low, ways[0].high), rel=0.01)


def test_what_a_rule_or_a_grid_forbids_is_exactly_nothing(model):
    texts = ["count(start > 100 and end < 90)", "P(end < start)", "count(start = 2.5)"]
    texts.append("count(not start <= end)")
    assert [(a.value, a.low, a.high) for a in model.answers(texts)] == [(0, 0, 0)] * 4
    (every,) = model.answers("count(price is not missing)")
    assert (every.low, every.high) == pytest.approx((ROWS, ROWS), rel=1e-12)
    assert model.answers("count(price > 900)")[0].high > 0.5


def test_where_there_is_no_interval_there_is_a_reason(model):
    old = tdl.load(Path(__file__).parents[1] / "formats/1/kde.tdlm")
    answers = [
        *model.answers("mean(start | price = 9.123)"),
        *old.answers(f"P(`{old.columns[0].name}` is missing)"),
    ]
    assert all((a.low, a.high, a.se) == (None, None, None) for a in answers)
    assert "exact value" in answers[0].reason and "not measured" in answers[1].reason


def test_a_pooled_label_may_have_any_small_count():
    labels = np.random.default_rng(0).zipf(1.3, 4000) % 2500
    frame = pd.DataFrame({"label": [f"n{label}" for label in labels]})
    spec = tdl.parse("column label: category\nmodel tailored_mixture(size=1 KB)")
    density = tdl.solve(spec, data=frame).density
    counts = frame.label.value_counts().drop(list(density.columns[0].named_levels))
    answers = density.answers(f"count(label = {label})" for label in counts.index)
    assert np.mean([a.low <= n <= a.high for a, n in zip(answers, counts, strict=True)]) > 0.99


def test_weights_and_known_totals_change_the_standard_error(frame):
    rows, weights = frame[:400], np.tile([0.5, 4.5], 200)
    weighted = tdl.solve(tdl.parse("model kde"), data=rows, weights=weights).density
    (share,) = weighted.answers("P(start < 100)")
    kish = weights.sum() ** 2 / (weights @ weights)
    assert share.se == pytest.approx(np.sqrt(share.value * (1 - share.value) / kish), rel=1e-3)
    known = tdl.solve(tdl.parse("known mean(start) = 100"), data=rows).density
    fixed, close, free = known.answers(["mean(start)", "mean(end)", "P(shop = a)"])
    assert fixed.se < 1e-6 and close.se < rows.end.sem() / 3
    assert fixed.low < 100 < fixed.high < 100 + fixed.error + (close.high - close.low) / 100
    assert free.se == pytest.approx((rows.shop == "a").sem(), rel=0.1)


@pytest.fixture(scope="module")
def seasonal():
    """Twelve years, whose summers have more rows and higher prices."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2010-01-01", "2021-12-31")
    chances = 1 + 0.25 * days.month.isin([6, 7, 8])
    day = pd.Series(rng.choice(days, 6000, p=chances / np.sum(chances)))
    rows = pd.DataFrame({"day": day, "price": rng.normal(0.3 * day.dt.month.isin([6, 7, 8]))})
    return tdl.solve(tdl.parse("model tailored_mixture(size=600 B)"), data=rows).density, rows


def test_a_pattern_that_repeats_gets_a_note_and_intervals_that_hold(seasonal):
    density, rows = seasonal
    with pytest.warns(tdl.TdlWarning, match="repeats along 'day'"):
        found = density.sql("SELECT month(day), count(*) n, avg(price) p FROM t GROUP BY 1", True)
    true = rows.price.groupby(rows.day.dt.month).agg(n="size", p="mean").reset_index()
    for name in "np":
        assert true[name].between(found[f"{name}_low"], found[f"{name}_high"]).all()
    julys = " or ".join(f'day between "{y}-07-01" and "{y}-07-31"' for y in range(2010, 2022))
    plain, parsed = density.answers([f"count({julys})", f"count(({julys}) and price + 0 < 99)"])
    for answer in (plain, parsed):
        assert answer.low <= true.n[6] <= answer.high


@pytest.mark.parametrize("days", [200, 20_000], ids=["listed", "sampled"])
def test_an_hour_of_the_day_is_never_answered_with_false_confidence(days):
    rng = np.random.default_rng(0)
    hours = 24 * rng.integers(days, size=3000) + rng.normal(14, 4, 3000)
    at = pd.Series(pd.Timestamp("1970-01-01") + pd.to_timedelta(np.rint(3600 * hours), "s"))
    density = tdl.solve(tdl.parse("minimize nll"), data={"seen": at}).density
    with pytest.warns(tdl.TdlWarning, match="repeats along 'seen'"):
        found = density.sql("SELECT count(*) n FROM t WHERE hour(seen) BETWEEN 12 AND 15", True)
    assert found.n_low[0] <= at.dt.hour.between(12, 15).sum() <= found.n_high[0]


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("start != 50", 1),
        ("start < 20 or start > 90 or price > 9", 1),
        ("start in (10, 11, 12, 13)", 1),
        ("start in (10, 20, 30, 40, 50)", 4),
        ("start in (10, 20, 30, 40, 50) and (price > 9 or shop = a)", 4),
        ("start between 0 and 150 or start in (160, 170, 180)", 1),
    ],
)
def test_parts_are_the_separate_ranges_that_have_mass(model, event, expected):
    boxes = model.given(event).view.subsets.boxes
    assert parts(model.view.mixture, boxes, boxes.owner, 1) == pytest.approx([expected], rel=0.1)


def test_sql_allows_for_known_totals_as_ask_does(frame):
    spec = "population 5000\nknown count(shop = a) = 2100\nknown mean(price | shop = a) = 9"
    known = tdl.solve(tdl.parse(f"{spec}\nknown P(start < 100 | shop = a) = 0.5"), data=frame[:400])
    panel = known.density.sql(
        "SELECT count(*) n, avg(price) m, sum(price) s, avg(CAST(start < 100 AS INT)) p "
        "FROM t WHERE shop IN ('a', 'b') GROUP BY shop",
        interval=True,
    )
    for shop, line in zip("ab", panel.to_numpy(), strict=True):
        values, lows, highs = line.reshape(-1, 3).T
        heads = ["count(", "mean(price | ", "sum(price | "]
        answers = known.density.answers(f"{head}shop = {shop})" for head in heads)
        assert (highs - lows)[:3] == pytest.approx([a.high - a.low for a in answers], rel=1e-3)
        assert ((highs - lows < 1e-3 * values) == (shop == "a")).all()


def test_a_tails_mean_is_beyond_its_quantile(model):
    mean, edge = model.answers(["tail_mean(price, 0.995)", "quantile(price, 0.995)"])
    assert mean.low >= edge.low
    mean, edge = model.answers(["tail_mean(-price, 0.005)", "quantile(-price, 0.005)"])
    assert mean.high <= edge.high
