"""Every supported construct, on models that hold their table exactly, against DuckDB."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exact import assert_same, database, exact_model

pytestmark = pytest.mark.filterwarnings("ignore::tdl.TdlWarning")

CONDITIONS = [
    *["n > 2", "n <= -1", "3 >= n", "n = 2", "n <> 2", "x != 0.5", "2 * x - 1 < 0.5", "-n / 2 > 1"],
    *[
        "x BETWEEN 0.06 - 0.06 AND 1.25",
        "n NOT BETWEEN 0 AND 3",
        "n BETWEEN NULL AND 3",
        "w > 4000",
    ],
    *["n IN (1, 2, 7)", "n NOT IN (1, 2)", "n NOT IN (1, NULL)", "g IN ('a', NULL)", "n = NULL"],
    *["g = 'a'", "g <> 'it''s'", "g = 'none'", "g <> 'none'", "g NOT IN ('a', 'ab', 'none')"],
    *["g LIKE 'a%'", "g NOT LIKE '_b'", "g ILIKE 'b%C'", "g LIKE '%!%' ESCAPE '!'", "g LIKE '%'"],
    *["g < 'ab'", "g = h", "g <> h", "upper(g) = 'AB'", "left(g, 1) = 'a'", "g || '!' = 'a!'"],
    *["n IS NULL", "g IS NOT NULL", "k IS NULL", "n + x IS NULL", "(n > 1) IS NULL", "TRUE"],
    *["b", "NOT b", "b = FALSE", "b IS TRUE", "b IS NOT FALSE", "(n > 0) = b", "c = 10", "c >= 2"],
    *["n IS DISTINCT FROM 2", "g IS NOT DISTINCT FROM 'a'", "coalesce(n, k) > 1", "abs(x) < 1"],
    *["coalesce(g, h) = 'a'", "nullif(k, 2) < 4", "n % 3 = 1", "floor(w / 1000) = 3", "x * x > 1"],
    *["CASE WHEN b THEN n ELSE x END > 0", "CASE WHEN n > 0 THEN g = 'a' ELSE b END", "n = '2'"],
    *[
        "d >= '2024-02-01'",
        "d < DATE '2024-03-31' - INTERVAL 1 MONTH",
        "d + 30 > DATE '2024-03-01'",
    ],
    *["d <= DATE '2024-04-01' - INTERVAL '60' DAY", "month(d) = 1", "dayofweek(e) IN (0, 6)"],
    *["ts < '2024-01-01 12:30'", "ts::DATE = '2023-12-30'", "hour(ts) BETWEEN 9 AND 17"],
    *["ts >= TIMESTAMP '2024-01-02 00:00' - INTERVAL 90 MINUTE", "e < current_date"],
    *["g = ' a'", "(k IN (1, 2)) < (w IN (c, 4))", "CASE WHEN b THEN NULL::TEXT END < g"],
    *["date_trunc('month', d) = '2024-01-01'", "d + INTERVAL 1 MONTH < '2024-02-29'"],
]
KEYS = [
    *["g", "h", "b", "c", "n", "x", "d", "w", "ts", "lower(g)", "coalesce(g, 'none')", "n > 2"],
    *["floor(x / 2) * 2", "ceil(x)", "round(x)", "round(w, -3)", "w // 2500", "n % 3", "trunc(x)"],
    *["floor(w / 700)", "CAST(x AS INTEGER)", "x IS NULL", "substring(g, 2, 1)"],
    *[f"date_trunc('{unit}', d)" for unit in ("week", "month", "quarter", "year")],
    *["date_trunc('hour', ts)", "date_trunc('day', ts)", "CAST(ts AS DATE)", "minute(ts)"],
    *[f"extract({part} FROM d)" for part in ("year", "quarter", "week", "day", "doy", "isodow")],
    *["date_part('dow', ts)", "strftime(d, '%Y-%m')", "time_bucket(INTERVAL 6 HOUR, ts)"],
    *["time_bucket(INTERVAL 10 DAY, d)", "date_diff('month', DATE '2023-06-15', d)"],
    *["CASE WHEN w < 1000 THEN 'few' WHEN w < 5000 THEN 'some' END", "n > 0 AND b"],
    *["CASE g WHEN 'a' THEN 1 WHEN 'ab' THEN 2 ELSE 0 END", "coalesce(g, h)", "least(n, 2)"],
    *["CASE WHEN b THEN g ELSE ' a' END", "weekofyear(e)"],
    "CASE WHEN b THEN 'yes' WHEN n > 0 THEN h ELSE 'no' END",
]
NUMBERS = [
    *["n", "x", "w", "k", "c", "2", "NULL + n", "2 * x - n + 1", "x * (1 - n) * (1 + k)", "x ^ 2"],
    *["n / 4", "-x", "abs(n)", "coalesce(x, 0)", "CAST(b AS INTEGER)", "c * x", "floor(x)"],
    *["CASE WHEN g = 'a' THEN 1 ELSE 0 END", "CASE WHEN n > 0 THEN x WHEN b THEN -k END"],
    *["if(b, x, n) * 2", "d - e", "date_diff('day', e, d)", "month(d)", "CAST(n AS DOUBLE)"],
]
PLAIN = ["n", "x", "w", "3 - 2 * k"]
OF_PLAIN = [
    *["stddev({})", "stddev_pop({})", "var_samp({})", "var_pop({})", "median({})"],
    *["quantile_cont({}, 0.3)", "quantile_disc({}, 0.75)", "quantile({}, 0.5)"],
    "percentile_cont(0.9) WITHIN GROUP (ORDER BY {})",
    "percentile_disc(0.25) WITHIN GROUP (ORDER BY {} DESC)",
]
OTHERS = [
    *["count(*)", "count(1)", "count(g)", "count(ts)", "count_if(n > 0)", "avg(ts)", "median(d)"],
    *["quantile_disc(d, 0.5)", "stddev(x * n)", "stddev(d - e)", "mean(x)", "sum(b)"],
]
# These have no closed form, and are integrated numerically.
SAMPLED = [
    "SELECT h, count(*), avg(x) FROM t WHERE n > x GROUP BY h",
    "SELECT count(*), sum(w) FROM t WHERE n * x > 1 OR g = 'a'",
    "SELECT count(*) FILTER (WHERE d > e + 7), count(*) FILTER (WHERE n + k = 3) FROM t",
    "SELECT b, avg(x / k), sum(w / nullif(n, 0)), count(k / nullif(n, 0)) FROM t GROUP BY b",
    "SELECT h, avg(sqrt(w) + ln(k) + exp(x)), avg(greatest(n, x)) FROM t GROUP BY h",
    "SELECT h, median(n + x), quantile_cont(x * k, 0.3), stddev(abs(x)) FROM t GROUP BY h",
    "SELECT d > e, count(*), sum(k) FROM t GROUP BY 1",
    "SELECT CASE WHEN n > x THEN 'over' ELSE 'under' END, h, avg(w) FROM t GROUP BY ALL",
    "SELECT count(*) FROM t WHERE g < h OR n IS NOT DISTINCT FROM k",
]
CLAUSES = [
    "SELECT g, count(*) AS rows FROM t GROUP BY g HAVING rows > 4 ORDER BY rows DESC, g",
    "SELECT g FROM t GROUP BY 1 HAVING sum(w) > 20000 AND g <> 'a' ORDER BY avg(w) LIMIT 2",
    "SELECT n, sum(k) AS k FROM t GROUP BY n HAVING sum(k) >= 6 ORDER BY k, n NULLS FIRST",
    "SELECT n, h, count(*) FROM t GROUP BY ALL ORDER BY n DESC, 2 LIMIT 5 OFFSET 2",
    "SELECT n // 2 AS half, count(*) FROM t WHERE half > 0 GROUP BY half ORDER BY ALL DESC",
    "SELECT DISTINCT h, b FROM t ORDER BY h DESC, b FETCH FIRST 4 ROWS ONLY",
    "SELECT u.h, 100 * sum(u.x) / sum(k), round(avg(w)) FROM main.t AS u GROUP BY u.h ORDER BY 1",
    "SELECT upper(h), k + 1, if(count(*) > 3, 'many', 'few') FROM t GROUP BY h, k ORDER BY 1, 2",
    "SELECT count(*), sum(x), avg(x), median(x), stddev(x), coalesce(sum(n), 0) FROM t WHERE k > 9",
    "SELECT g, count(*) FROM t WHERE k > 9 GROUP BY g",
    "SELECT count(*) FROM t HAVING count(*) > 99",
    'select /* all */ COUNT(*) as "the rows" from t where "N" > 0 limit 0; -- none',
]


@cache
def table(seed):
    density, frame = exact_model(30, seed)
    return density, database(frame)


def check(text, seed=0, tolerance=1e-7):
    density, connection = table(seed)
    assert_same(density.sql(text), connection.execute(text).df(), tolerance)


def test_each_condition_is_true_false_and_null_where_it_should_be():
    for own in CONDITIONS:
        counts = (f"count(*) FILTER (WHERE {x})" for x in (own, f"NOT ({own})", f"({own}) IS NULL"))
        check(f"SELECT {', '.join(counts)} FROM t")


def test_each_key():
    for key in KEYS:
        check(f"SELECT {key}, count(*), sum(k) FROM t GROUP BY 1 ORDER BY 1")


def test_each_aggregate():
    items = [f"{name}({own})" for own in NUMBERS for name in ("count", "sum", "avg")]
    for item in (*items, *OTHERS, *(form.format(own) for form in OF_PLAIN for own in PLAIN[1::2])):
        check(f"SELECT g, {item} FROM t GROUP BY g ORDER BY g")


@pytest.mark.parametrize("text", CLAUSES)
def test_having_order_and_limit(text):
    check(text)


@pytest.mark.parametrize("text", SAMPLED)
def test_what_is_sampled_is_close(text):
    check(text + " ORDER BY ALL", tolerance=1e-3)


conditions = st.recursive(
    st.sampled_from(CONDITIONS),
    lambda own: (
        st.builds("NOT ({})".format, own)
        | st.builds("({}) {} ({})".format, own, st.sampled_from(["AND", "OR"]), own)
    ),
    max_leaves=4,
)
aggregates = st.builds(
    "{}{}".format,
    st.builds("{}({})".format, st.sampled_from(["count", "sum", "avg"]), st.sampled_from(NUMBERS))
    | st.builds(str.format, st.sampled_from(OF_PLAIN), st.sampled_from(PLAIN))
    | st.sampled_from(OTHERS),
    st.just("") | st.builds(" FILTER (WHERE {})".format, conditions),
)


@settings(max_examples=80)
@given(
    st.integers(0, 5),
    st.lists(st.sampled_from(KEYS), max_size=2, unique=True),
    st.lists(aggregates, min_size=1, max_size=3),
    conditions,
    st.sampled_from(["", "HAVING count(*) > 1", "HAVING avg(x) > 0.01 OR sum(n) IS NULL"]),
    st.sampled_from(["", " DESC", " NULLS FIRST", " DESC LIMIT 3"]),
)
def test_random_statements(seed, keys, items, where, having, order):
    numbers = ", ".join(str(n + 1) for n in range(len(keys)))
    grouped = f"GROUP BY {numbers} {having} ORDER BY {numbers}{order}" if keys else having
    check(f"SELECT {', '.join(keys + items)} FROM t WHERE {where} {grouped}", seed)
