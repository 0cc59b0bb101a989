"""What DuckDB cannot check: refusals, notes, labels, zones, rules, intervals and any text."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdl
import trees
from exact import COLUMNS, exact_model
from strategies import density, mixture
from tdl.accuracy.scales import Accuracy
from tdl.density import Density
from tdl.schema.columns import Column

MODEL, FRAME = exact_model(30, 0)
# The place of each error is marked by «».
REFUSED = {
    "SELECT count(*) FROM t JOIN «u ON t.n = u.n»": "JOIN is not supported",
    "SELECT count(*) FROM t, «u»": "JOIN is not supported",
    "SELECT count(*) FROM (SELECT «n FROM t»)": "a subquery is not",
    "SELECT count(*) FROM t WHERE n IN (SELECT «k FROM t»)": "a subquery is not",
    "«WITH» u AS (SELECT 1) SELECT count(*) FROM u": "WITH is not",
    "SELECT count(*) FROM t UNION SELECT «1»": "UNION is not",
    "«DELETE» FROM t": "DELETE is not",
    "SELECT «count(*») OVER () FROM t": "a window function is not",
    "SELECT count(DISTINCT «g») FROM t": "DISTINCT in an aggregate",
    "SELECT max(«x») FROM t": "MAX is not",
    "SELECT «my_function(x») FROM t": "MY_FUNCTION is not",
    "SELECT «*» FROM t": "* is not",
    "SELECT «n» FROM t": "no rows to list",
    "SELECT «g», count(*) FROM t": "'g' must be in GROUP BY",
    "SELECT g FROM t GROUP BY ROLLUP («g»)": "ROLLUP is not",
    "SELECT g FROM t GROUP BY «2»": "no item 2",
    "SELECT count(*) FROM t TABLESAMPLE «10»%": "TABLESAMPLE is not",
    "SELECT count(*) FROM t LIMIT «10» PERCENT": "PERCENT is not",
    "SELECT count(*)\nFROM t\nWHERE «nn» > 1": "no column 'nn'",
    "SELECT count(*) FROM t WHERE «sum(n») > 1": "cannot hold an aggregate",
    "SELECT «sum(g») FROM t": "a number is needed here, not text",
    "SELECT «sum(d») FROM t": "a number is needed here, not a date",
    "SELECT «sum(sum(n»)) FROM t": "cannot hold another",
    "SELECT quantile_cont(«x, 1.5») FROM t": "above 0 and below 1",
    "SELECT count(*) FROM t WHERE «d > 2024-01-01»": "a date is needed",
    "SELECT count(*) FROM t WHERE «d > 'soon'»": "not a date in ISO 8601",
    "SELECT count(*) FROM t WHERE «n = 'one'»": "text cannot be set against a number",
    "SELECT count(*) FROM t WHERE «ts > '2024-01-01T00:00Z'»": "has a time zone",
    "SELECT count(*) FROM t WHERE «n BETWEEN SYMMETRIC 2 AND 1»": "SYMMETRIC is not",
    "SELECT 1 FROM t GROUP BY «time_bucket(INTERVAL 2 DAY, d», e)": "origin or offset is not",
    "SELECT count(*) FROM t GROUP BY «n + k»": "a condition or a CASE",
    "SELECT count(*) FROM t WHERE n > «GROUP BY» g": "cannot be parsed at",
    "«S»ELECT count(*) FROM t WHERE g = 'a": "never closed",
    "SELECT count(*) FROM t; «S»ELECT 1": "one statement",
    "«S»ELECT count(*) FROM t WHERE 0 < n" + " + n" * 999: "nested too deeply",
}


@pytest.mark.parametrize("marked", REFUSED, ids=lambda text: text[:60])
def test_a_refusal_has_its_name_and_its_place(marked):
    with pytest.raises(tdl.QueryError, match=re.escape(REFUSED[marked])) as caught:
        MODEL.sql(re.sub("[«»]", "", marked))
    span = caught.value.span
    assert span.line == marked.split("«")[0].count("\n") + 1
    assert span.text[span.column - 1 :][: span.length] == re.search("«(.*)»", marked)[1]


def test_an_unknown_label_matches_no_rows_with_a_note():
    with pytest.warns(tdl.TdlWarning, match="no label 'abb'.*did you mean 'ab'"):
        assert MODEL.sql("SELECT count(*) FROM t WHERE g = 'abb'").iloc[0, 0] == 0


def test_a_pooled_label_has_its_share_and_its_own_group():
    column = Column("g", "category", levels=("other", "(other)"), pooled=4)
    model, frame = exact_model(40, 0, [(column, 2)])
    named, pooled = frame.g.value_counts()[["other", "(other)"]]
    with pytest.warns(tdl.TdlWarning, match="pooled labels|known only as"):
        groups = model.sql("SELECT g, count(*) FROM t WHERE g NOT IN ('x') OR g = 'y' GROUP BY g")
        filtered = model.sql(
            "SELECT count(*) FILTER (WHERE g LIKE '%oth%'), count(*) FILTER (WHERE g = 'x'), "
            "sum(CASE WHEN g = 'y' THEN 1 ELSE 0 END) FROM t WHERE g <> 'x'"
        )
    assert dict(groups.values) == {"(other)": pooled / 2, "other": named, "y": pooled / 4}
    assert filtered.iloc[0].tolist() == [named, 0, pooled / 4]


def test_an_ordered_category_is_compared_and_sorted_by_its_order():
    column = Column("size", "category", levels=("small", "medium", "large"), ordered=True)
    model, _ = exact_model(30, 0, [(column, 3)])
    found = model.sql("SELECT size FROM t WHERE size >= 'medium' GROUP BY 1 ORDER BY 1 DESC")
    assert found["size"].tolist() == ["large", "medium"]


@pytest.mark.filterwarnings("ignore:the model may miss a pattern")
def test_a_time_is_truncated_and_compared_in_its_own_zone():
    # The clocks go forward on 31 March 2024.
    column = Column("at", "datetime", step=1 / 96, origin=19_790.0, zone="Europe/Paris")
    model, frame = exact_model(200, 0, [(column, 4000)])
    found = model.sql(
        'SELECT date_trunc(\'day\', "at"), count(*), avg(hour("at")) FROM t '
        "WHERE \"at\" >= DATE '2024-03-20' AND \"at\" < '2024-04-10T10:00Z' GROUP BY 1"
    )
    times = frame["at"][(frame["at"] >= "2024-03-20") & (frame["at"] < "2024-04-10T10:00Z")]
    expected = times.dt.hour.groupby(times.dt.floor("D")).agg(["size", "mean"])
    assert found.iloc[:, 0].tolist() == expected.index.tolist()
    np.testing.assert_allclose(found.iloc[:, 1:], expected)


@pytest.mark.parametrize("name", ["reals", "real pair", "real sum", "sum with gaps", "three rules"])
def test_sql_gives_what_ask_gives(name):
    model = density(trees.tree(name, 1)).given("x1 is not missing")
    found = model.sql(
        "SELECT floor(x1) AS low, count(*), sum(x0), avg(2 * x0 + x1), quantile_disc(x1, 0.3) "
        "FROM t WHERE x0 > 0.1 GROUP BY 1 HAVING count(*) > 5 AND low < 3"
    )
    assert len(found)
    for low, *values in found.itertuples(index=False):
        given = f"x0 > 0.1 and {low} <= x1 < {low + 1})"
        texts = ["count(", "sum(x0 | ", "mean(2 * x0 + x1 | ", "quantile(x1, 0.3 | "]
        assert values == pytest.approx(model.ask([text + given for text in texts]), rel=1e-9)


def test_a_real_column_is_grouped_only_in_buckets_and_small_groups_are_noted():
    model = density(mixture("smooth"))
    with pytest.raises(tdl.QueryError, match="group by buckets"):
        model.sql("SELECT x0, count(*) FROM t GROUP BY x0")
    with pytest.warns(tdl.TdlWarning, match="groups too small to list"):
        assert model.sql("SELECT count(*) AS n FROM t GROUP BY round(x0, 2)").n.min() >= 0.5


def test_intervals_are_asks_and_hold_the_value_of_any_expression():
    blank = Accuracy.blank(1000, 3)
    plain = density(mixture("smooth", "category", "integer", gaps=[0]))
    about = replace(plain.about, accuracy=replace(blank, offsets=blank.offsets * 0 - 1))
    model = Density(plain.view.mixture, about)
    found = model.sql(
        "SELECT x1, count(*) a, sum(x0) b, avg(x0 * x2) c, quantile_disc(x0, 0.4) d, "
        "avg(CASE WHEN x2 > 0 THEN 1 ELSE 0 END) e, stddev(x0) f, sum(x2) / count(*) g, "
        "median(x0) h, avg(x0 / (20 + x2)) i FROM t WHERE x1 = 'red' GROUP BY x1",
        interval=True,
    )
    assert list(found) == ["x1", *(x + end for x in "abcdefghi" for end in ("", "_low", "_high"))]
    values, lows, highs = found.iloc[0, 1:].to_numpy(float).reshape(-1, 3).T
    assert ((lows < values) & (values < highs)).all()
    heads = ["count(", "sum(x0 | ", "mean(x0 * x2 | ", "quantile(x0, 0.4 | ", "P(x2 > 0 | "]
    answers = model.answers(f"{head}x1 = red)" for head in heads)
    assert lows[:5] == pytest.approx([answer.low for answer in answers], rel=1e-3)
    assert highs[:5] == pytest.approx([answer.high for answer in answers], rel=1e-3)
    with pytest.warns(tdl.TdlWarning, match="no intervals"):
        assert pd.isna(plain.sql("SELECT count(*) n FROM t", interval=True).n_low[0])


WORDS = [
    *[column.name for column, _ in COLUMNS],
    *["NULL", "TRUE", "0", "1", "-1", "1e308", "'a'", "''", "'2024-01-01'", "INTERVAL 1 DAY", "*"],
]
FORMS = [
    *[
        f"({{}} {sign} {{}})"
        for sign in ("+", "-", "*", "/", "%", "^", "<", "=", "AND", "||", "LIKE")
    ],
    *[
        f"{name}({{}}, {{}})"
        for name in ("coalesce", "round", "least", "left", "date_trunc", "sum")
    ],
    *["CASE WHEN {} THEN {} END", "({} IN ({}, 2))", "(floor({}) IS DISTINCT FROM year({}))"],
    *["(CAST({} AS DATE) > CAST({} AS TEXT))", "time_bucket({}, {})", "quantile_cont({}, {})"],
]
terms = st.recursive(
    st.sampled_from(WORDS),
    lambda own: st.builds(str.format, st.sampled_from(FORMS), own, own),
    max_leaves=3,
)
SHAPES = [
    "SELECT {0}, count({1}) FROM t GROUP BY 1 ORDER BY 2",
    "SELECT avg({0}) FROM t WHERE {1}",
    "SELECT g, median({0}) FROM t GROUP BY g HAVING {1} LIMIT 2",
]


@settings(max_examples=150)
@given(st.builds(str.format, st.sampled_from(SHAPES), terms, terms) | st.text(max_size=12))
def test_any_text_gives_rows_or_a_query_error(text):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tdl.TdlWarning)
            assert len(MODEL.sql(text).columns)
    except tdl.QueryError as error:
        assert error.message
