"""A log's functions are the cells that DuckDB returns, and its report's errors are SQL's own."""

import numpy as np
import pytest

import tdl
from exact import database, exact_model
from tdl.table.loading import load_table
from tdl_touchstones.workload import Workload

FRAME = exact_model(1500, 0)[1][["n", "x", "g", "h", "d"]]
PANELS = [
    "SELECT g, sum(x) FROM t WHERE n > 0 OR h = 'z' GROUP BY 1",
    "SELECT dayofweek(d) IN (0, 6), h, avg(n) FILTER (WHERE g <> 'a') FROM t GROUP BY 1, 2",
    "SELECT coalesce(g, h), count(*) FROM t WHERE d < '2024-02-01' GROUP BY 1",
]


@pytest.mark.parametrize("text", PANELS)
def test_the_functions_hold_each_cells_count_and_sum(text, tmp_path):
    (path := tmp_path / "log.sql").write_text(text)
    table = load_table(None, frame=FRAME)
    functions = Workload(path).fresh(table, 1, np.random.default_rng(0))
    shares, sums = functions.figures(functions.totals(table.values, table.shares))
    found = sums / shares if "avg" in text else 1500 * (sums if "sum" in text else shares)
    expected = database(FRAME).execute(text).df().iloc[:, -1]
    assert sorted(found) == pytest.approx(sorted(expected))


def test_the_report_names_what_is_unused_and_measures_what_is_held_out(tmp_path):
    held = "SELECT g, count(x), sum(x), avg(x) FROM t WHERE n > 1 GROUP BY g"
    lines = [*PANELS, *PANELS, held, "SELECT max(x) FROM t", "SELECT max(x)  FROM t"]
    lines += ["SELECT count(*) FROM t WHERE n > x", "SELECT 'never closed", "DROP TABLE t"]
    (tmp_path / "log.sql").write_text(";\n".join(lines))
    text = 'touchstone log = workload("log.sql", count=400)\nmodel sv_mixture'
    result = tdl.solve(tdl.parse(text, folder=tmp_path), data=FRAME)
    assert result.report["notes"][:3] == [
        "log.sql has 12 statements; 5 cannot be used, and 1 of the 4 distinct others are held out",
        "2 not used (log.sql:8): MAX is not supported",
        "1 not used (log.sql:10): a comparison in it reads several columns",
    ]
    true = database(FRAME).execute(f"{held} ORDER BY g").df().iloc[:, 1:].to_numpy(float)
    errors = np.median(np.abs(result.density.sql(held).iloc[:, 1:] / true - 1), axis=0)
    figures = result.report["touchstones"]["log"]["figures"]
    assert list(figures.values()) == pytest.approx(errors, rel=1e-4)
    assert "log, typically off by: held out count" in str(result)


def test_a_log_with_nothing_usable_is_refused_with_the_reasons(tmp_path):
    (tmp_path / "log.sql").write_text(
        "SELECT sum(cost) FROM t\nSELECT count(*) FROM t WHERE n > 99"
    )
    spec = tdl.parse('touchstone log = workload("log.sql")', folder=tmp_path)
    with pytest.raises(tdl.SpecError, match=r"(?s)no statement.*no column 'cost'.*matches no rows"):
        tdl.solve(spec, data=FRAME)
