import gzip
import io
import sqlite3
import sys
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import tdl
from tdl.errors import DataError
from tdl.io import batches
from tdl.io.table_file import TableFile
from tdl.io.writing import decode
from tdl.table import loading
from tdl.table.encoding import encode
from tdl.table.loading import load_table

FRAME = pd.DataFrame(
    {
        'kind"; --': ["a", "b", None, "a", "b", "a"],
        "mass": [1.5, np.nan, 2.25, 4.0, 0.5, 3.0],
        "day": pd.date_range("2024-02-27", periods=6),
    }
)
EXPECTED = load_table(None, frame=FRAME)
ODD_NAME = 'x"; DROP TABLE other; --'


def assert_same(table):
    assert table.columns == EXPECTED.columns
    np.testing.assert_array_equal(table.values, EXPECTED.values)


def to_sqlite(path, name="t"):
    with closing(sqlite3.connect(path)) as database:
        FRAME.to_sql(name, database, index=False)


def to_duckdb(path, name="t"):
    with duckdb.connect(path) as database:
        database.register("frame", FRAME)
        database.execute('CREATE TABLE "{}" AS FROM frame'.format(name.replace('"', '""')))


def to_json_lines(path):
    FRAME.to_json(path, orient="records", lines=True, date_format="iso", date_unit="s")


WRITERS = {
    "t.jsonl": to_json_lines,
    "t.ndjson.gz": to_json_lines,
    "t.feather": FRAME.to_feather,
    "t.arrows": lambda path: pl.from_pandas(FRAME).write_ipc_stream(path),
    "t.db": to_sqlite,
    "duck.db": to_duckdb,
    "t.csv.bz2": lambda path: FRAME.to_csv(path, index=False),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, monkeypatch, name):
    monkeypatch.setattr(batches, "BATCH_ROWS", 4)
    WRITERS[name](path := tmp_path / name)
    before = path.read_bytes()
    assert_same(load_table(TableFile(path)))
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("write", [to_sqlite, to_duckdb])
def test_a_database_with_several_tables(tmp_path, write):
    write(path := tmp_path / "a%20b#.db", "other")
    write(path, ODD_NAME)
    with pytest.raises(DataError, match="has 2 tables"):
        load_table(TableFile(path))
    with pytest.raises(DataError, match="did you mean 'other'"):
        load_table(TableFile(path, name="othr"))
    for name in (ODD_NAME, "OTHER"):
        assert_same(load_table(TableFile(path, name=name)))
    spec = tdl.parse('data table("a%20b#.db", name="other")\nmodel kde', folder=tmp_path)
    assert tdl.solve(spec).report["rows"] == 6


def test_an_index_does_not_reorder_the_rows_of_sqlite(tmp_path):
    frame = pd.DataFrame({"sex": ["M", "F", "M", "M"], "note": "a long text " * 9})
    with closing(sqlite3.connect(path := tmp_path / "t.db")) as database:
        frame.to_sql("t", database, index=False)
        database.execute("CREATE INDEX by_sex ON t (sex)")
    spec = tdl.parse("column sex\npopulation 6\nknown P(sex = F) = 0.5")
    np.testing.assert_allclose(tdl.row_weights(spec, data=path), [1, 3, 1, 1], rtol=1e-6)


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_an_infinite_date_is_refused(tmp_path, kind):
    with duckdb.connect(path := tmp_path / "t.duckdb") as database:
        days = "if(i = 3, 'infinity', '2020-01-0' || i)"
        database.execute(f"CREATE TABLE t AS SELECT {days}::{kind} AS day FROM range(1, 9) r(i)")
    with pytest.raises(DataError, match=r"row 3, column 'day'.* is not a date"):
        load_table(TableFile(path))


def test_an_unknown_zone_is_refused():
    times = pa.array([0, 60], pa.timestamp("s", "Nowhere/Land"))
    with pytest.raises(DataError, match="unknown zone 'Nowhere/Land'"):
        load_table(None, frame={"at": times})


def test_a_view_reads_no_other_file(tmp_path):
    (outside := tmp_path / "outside.csv").write_text("x\n1\n2\n")
    with duckdb.connect(path := tmp_path / "t.duckdb") as database:
        database.execute(f"CREATE VIEW v AS FROM read_csv('{outside}')")
    with pytest.raises(DataError, match=r"cannot be read as DuckDB.*disabled"):
        load_table(TableFile(path))


def test_json_lines_with_late_keys_zones_and_mixed_types(read):
    lines = '{"a": 1, "at": "2024-01-01T10:00:00+02:00"}\n{"a": 2, "b": true}\n'
    table = read(lines, "t.jsonl")
    assert [column.name for column in table.columns] == ["a", "at", "b"]
    assert table.columns[1].format(table.values[0, 1]) == "2024-01-01T10:00:00+02:00"
    assert read(lines + '{"a": "3"}\n', "t.jsonl").values[:, 0].tolist() == [1, 2, 3]
    with pytest.raises(DataError, match="line 3 is not JSON"):
        read(lines + '{"a": \n', "t.jsonl")


@pytest.mark.parametrize(
    "content", [FRAME.to_csv(index=False).encode(), FRAME.to_parquet()], ids=["csv", "parquet"]
)
def test_standard_input(tmp_path, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for _ in range(2):
        assert_same(load_table(TableFile(tmp_path / "-")))


@pytest.mark.parametrize("name", ["", "**/*.parquet"])
def test_hive_partitions_are_columns(tmp_path, name):
    frame = pd.DataFrame(
        {"x": [0.5, 1.5, 2.75], "year": [2023, 2024, 2024], "town": ["a/b", None, "c"]}
    )
    folder = tmp_path / "run=7"
    pyarrow.dataset.write_dataset(
        pa.table(frame),
        folder,
        format="parquet",
        partitioning=["year", "town"],
        partitioning_flavor="hive",
    )
    (folder / "_SUCCESS").touch()
    table = load_table(TableFile(folder / name))
    rows = decode(table.values, table.columns).sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(rows, frame, check_dtype=False)


def test_later_files_may_add_a_column_but_not_change_one(tmp_path):
    pd.DataFrame({"a": [1.5, 2.5]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"b": ["u", "v"], "a": [3, 4]}).to_parquet(tmp_path / "2.parquet")
    table = load_table(TableFile(tmp_path / "*.parquet"))
    np.testing.assert_array_equal(table.values, [[1.5, np.nan], [2.5, np.nan], [3, 0], [4, 1]])
    assert "1.parquet" in table.notes[0]
    pd.DataFrame({"a": ["p", "q"] * 9}).to_parquet(tmp_path / "3.parquet")
    with pytest.raises(DataError, match=r"3\.parquet: column 'a' holds text, but in .*1\.parquet"):
        load_table(TableFile(tmp_path / "*.parquet"))


def test_pandas_index_is_left_out_and_an_order_is_kept(tmp_path):
    sizes = pd.Categorical(["s", "l", "s", "l"], ["s", "m", "l"], ordered=True)
    pd.DataFrame({"size": sizes}, index=[3, 3, 9, 1]).to_parquet(path := tmp_path / "t.parquet")
    (column,) = load_table(TableFile(path)).columns
    assert (column.levels, column.ordered) == (("s", "m", "l"), True)


def test_lazy_frames_and_datasets(tmp_path):
    FRAME.to_parquet(path := tmp_path / "t.parquet")
    for frame in (pl.scan_parquet(path), pyarrow.dataset.dataset(path)):
        assert_same(load_table(None, frame=frame))
        np.testing.assert_array_equal(encode(frame, EXPECTED.columns)[0], EXPECTED.values)


class Rows:
    def totals(self, values, weights):
        return np.array([len(values)], float)


def test_a_file_that_changes_between_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "HELD_ROWS", 3)
    FRAME.to_csv(path := tmp_path / "t.csv", index=False)
    table = load_table(TableFile(path))
    assert table.means([Rows()]) == [1]
    FRAME.to_csv(path, index=False, header=False, mode="a")
    with pytest.raises(DataError, match=r"t\.csv changed"):
        table.means([Rows()])


def test_foreign_files_are_named_for_what_they_are(read):
    with pytest.raises(DataError, match=r"is a \.dta file"):
        read(gzip.compress(b"x"), "t.dta")
    with pytest.raises(DataError, match="cannot be read as a workbook"):
        read(b"\x93\xff", "t.xlsb")
