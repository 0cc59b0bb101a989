import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tdl.errors import DataError
from tdl.io.readers import delimited
from tdl.io.table_file import TableFile
from tdl.io.writing import decode, write_csv
from tdl.schema.columns import UNSEEN, Column
from tdl.table.encoding import encode, encode_file
from tdl.table.loading import load_table

NAN = np.nan
COLUMNS = (
    Column("size", low=0, step=0.1),
    Column("count", "integer", step=1),
    Column("code", "category", levels=(0, 100)),
    Column("flag", "category", levels=(False, True)),
)
ROWS = {"size": [0.3, None], "count": [2, 7], "code": [100, 0], "flag": [True, None]}
VALUES = np.array([[0.3, 2, 1, 1], [NAN, 7, 0, NAN]])


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        pd.DataFrame(ROWS).iloc[:, ::-1].assign(extra="x").rename(columns=str.upper),
        pl.DataFrame(ROWS),
        [[0.1 + 0.2, 2, "100.0", "TRUE"], [None, "7", 0.0, None]],
        [dict(zip(ROWS, row, strict=True)) for row in zip(*ROWS.values(), strict=True)],
        np.array([[0.3, 2, 100, 1], [NAN, 7, 0, NAN]], dtype=np.float32),
    ],
)
def test_rows_in_any_form(rows):
    values, notes = encode(rows, COLUMNS)
    assert np.array_equal(values, VALUES, equal_nan=True)
    assert notes == ()


def test_one_dimension():
    assert encode([1.0, 2.0], COLUMNS[:1])[0].tolist() == [[1], [2]]
    assert encode([1.0, 2.0], COLUMNS[:2])[0].tolist() == [[1, 2]]
    assert encode(pd.Series([100, 0]), COLUMNS[2:3])[0].tolist() == [[1], [0]]
    assert encode([], COLUMNS)[0].shape == (0, 4)


def test_a_float_array_is_neither_copied_nor_changed():
    array = np.array([[0.1 + 0.2]])
    assert encode(array, [Column("x")])[0] is array
    assert encode(array, COLUMNS[:1])[0][0, 0] == 0.3 != array[0, 0]


def test_values_outside_the_support_are_counted():
    values, notes = encode([[-1, 2.5, 7, True], [0.25, 3.5, 0, True]], COLUMNS)
    assert values.tolist() == [[-1, 2.5, UNSEEN, 1], [0.25, 3.5, 0, 1]]
    assert notes == (
        "1 value of 'size' is below its minimum of 0",
        "1 value of 'size' is off its step of 0.1",
        "2 values of 'count' are not whole",
        "1 value of 'code' is not among its categories",
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"size": [1]}, "no column 'count'"),
        ([1, 2], "expected rows of 4"),
        ([[1, 2, 0, True], [1]], "same number of cells"),
        ([["big", 2, 0, True]], "row 1, column 'size': 'big' is not a number"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(DataError, match=message):
        encode(rows, COLUMNS)


def test_a_file_is_encoded_in_order_with_its_notes_once(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    (path := tmp_path / "t.csv").write_text(
        "zip,n\n" + "".join(f"{('007', '7', '8')[n % 3]},{n}\n" for n in range(900))
    )
    columns = [Column("n"), Column("zip", "category", levels=("007", "7", "x"))]
    batches, notes = zip(*encode_file(path, columns), strict=True)
    assert len(batches) > 3
    assert np.concatenate(batches).tolist() == [[n, (0, 1, UNSEEN)[n % 3]] for n in range(900)]
    assert sum(notes, ()) == ("300 values of 'zip' are not among its categories",)


def test_decode_gives_back_types_and_labels():
    frame = decode(VALUES, COLUMNS)
    assert frame.dtypes.astype(str).tolist() == ["float64", "int64", "int64", "boolean"]
    assert frame["code"].tolist() == [100, 0]
    assert np.array_equal(encode(frame, COLUMNS)[0], VALUES, equal_nan=True)
    assert decode(np.array([[1], [NAN]]), COLUMNS[1:2])["count"].dtype == "Int64"


def test_csv_text():
    stream = io.StringIO()
    write_csv(stream, np.vstack([VALUES, [NAN] * 4, [-np.inf, 1e15, 0, 0]]), COLUMNS)
    assert stream.getvalue().splitlines() == [
        "size,count,code,flag",
        "0.3,2,100,true",
        ",7,0,",
        "NA,,,",
        "-inf,1000000000000000,0,false",
    ]


def test_formulas_stay_text_and_are_read_back(tmp_path):
    levels = tuple(sorted(["=1+1", "'=x", "@a", "+A1", "-5", 'say "a,b"', "a\nb", "'tis"]))
    columns = (Column("=name", "category", levels=levels), Column("x"))
    values = np.column_stack([np.arange(8), np.random.default_rng(0).normal(size=8)])
    with (path := tmp_path / "t.csv").open("wb") as stream:
        write_csv(stream, values, columns)
    written = pd.read_csv(path)["'=name"].tolist()
    assert {"'=1+1", "''=x", "'@a", "'+A1", "-5", "'tis"} < set(written)
    table = load_table(TableFile(path))
    assert table.columns == columns
    assert np.array_equal(table.values, values)
