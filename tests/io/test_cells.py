import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tdl
from tdl.errors import DataError
from tdl.io import batches
from tdl.io.readers import delimited
from tdl.io.table_file import TableFile
from tdl.io.writing import decode
from tdl.schema.declared import Category, Integer
from tdl.table.encoding import encode
from tdl.table.loading import load_table


def fit(data, spec=""):
    return tdl.solve(tdl.parse(f"{spec}\nmodel kde"), data=data).density


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["$54,500.00 ", "$7", "-$3.50", "$-2", "($1,000)", "$(4)"],
            [54500, 7, -3.5, -2, -1000, -4],
        ),
        (["$1,200", "$950", " $ -  "], [1200, 950, 0]),
        (["1.234,50 €", "7 €", "-0,25 €"], [1234.5, 7, -0.25]),
        (["EUR 12.5", "EUR 3"], [12.5, 3]),
        (["R$ 1.200", "R$ 3,50"], [1200, 3.5]),
        (["52.88%", "7 %", "(0.5%)", "-1.125%"], [52.88, 7, -0.5, -1.125]),
        (["(0.63)", "0.63-", "\N{MINUS SIGN}2", "1.5"], [-0.63, -0.63, -2, 1.5]),
        (["1,234", "1,234,567", "12"], [1234, 1234567, 12]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["1.234", "1.234.567"], [1234, 1234567]),
    ],
)
def test_amounts_are_numbers_in_the_unit_as_written(read_column, cells, expected):
    assert read_column(cells).values[:, 0].tolist() == expected


def test_a_late_cell_or_another_column_settles_a_comma(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    late = read("a,b\n" + '"1,250",x\n' * 400 + '"0,5",x\n')
    assert late.values[[0, -1], 0].tolist() == [1.25, 0.5]
    assert "the commas in 'a' are decimal marks" in late.notes[0]
    assert read('a,b\n"1,250",0.5\n"2,000",0.7\n').values[:, 0].tolist() == [1250, 2000]
    assert read('a,b\n"1,000.5","1,250"\n2,"2,000"\n').values[:, 1].tolist() == [1250, 2000]
    assert read('a,b\n1.250,"0,5"\n2.000,"0,7"\n').values[:, 0].tolist() == [1250, 2000]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "$6", "€7"], "row 4, column 'v': '€7' is in €, but other cells are in \\$"),
        (["5%", "0", "0.07"], "'0.07' is in a fraction or %"),
        (["1", "2", "1,2"], "'1,2' could be a number or a list"),
        (["5", "6", "<0.1"], "'<0.1' is not a number"),
        (["5.5", "6.5", "7,5"], "'7,5' is not a number"),
        (["5", "6", "12,34,5"], "'12,34,5' is not a number"),
        (["€1.234", "€2.500"], "could have a decimal mark or a thousands mark"),
    ],
)
def test_a_real_value_is_never_advised_to_be_a_gap(read_column, cells, message):
    with pytest.raises(DataError, match=message) as caught:
        read_column(cells)
    assert "missing=" not in caught.value.hint


def test_marks_among_numbers_are_gaps_with_a_note(read_column):
    table = read_column(["**", "1.5", "***", "..", "2"])
    np.testing.assert_array_equal(table.values[:, 0], [np.nan, 1.5, np.nan, np.nan, 2])
    assert "'**'" in table.notes[0]
    assert read_column(["*", "**", "", "*"]).columns[0].levels == ("*", "**")


def test_numbers_among_a_common_word_name_it(read_column):
    cells = [f"{n}.5" if n % 5 < 2 else "not measured" for n in range(100)]
    with pytest.raises(DataError, match='missing="not measured"'):
        read_column(cells)
    assert np.nansum(read_column(cells, missing="not measured").values[:, 0]) == 1940


def test_na_among_two_letter_codes(read):
    table = read("land,x\n" + "NA,1\nZA,2\nBW,3\n" * 3)
    assert (table.columns[0].levels, table.columns[0].gaps) == (("BW", "NA", "ZA"), False)
    assert table.values[:3, 0].tolist() == [1, 2, 0]
    gaps = read("state,x\n" + "NA,1\nNY,NA\nCA,3\n" * 3)
    assert gaps.columns[0].levels == ("CA", "NY") and "NA among the codes" in gaps.notes[0]


def test_codes_keep_their_zeros(read_column):
    table = read_column(["06801", "10001", "06801"])
    assert table.columns[0].levels == ("06801", "10001")
    assert "'06801'" in table.notes[0]
    assert read_column(["01", "12"], Integer()).values[:, 0].tolist() == [1, 12]


def test_addresses_are_labels(read_column):
    assert read_column(["10.0.0.1", "10.0.0.2"] * 2).columns[0].levels == ("10.0.0.1", "10.0.0.2")


def test_open_classes_are_labels(read_column):
    assert read_column(["50-", "55-", "60+"] * 2).columns[0].levels == ("50-", "55-", "60+")


def test_digits_typed_as_text_are_labels():
    codes = [str(1000 + n % 50) for n in range(200)]
    assert load_table(None, frame={"v": codes}).columns[0].levels == tuple(codes[:50])
    amounts = load_table(None, frame={"v": [str(n**3) for n in range(2, 50)]})
    assert amounts.values[0, 0] == 8 and "typed as text" in amounts.notes[0]


def test_a_number_in_a_query_finds_the_label_that_it_spells():
    density = fit({"v": ["1.1"] + ["1.10"] * 3, "z": ["007"] + ["7"] * 3}, "column v, z: category")
    quoted = density.ask(['P(v = "1.10")', 'P(z = "007")'])
    assert quoted == pytest.approx([0.75, 0.25])
    for queries in (["P(v = 1.10)", "P(z = 007)"], ["P(1.10 = v)", "P(z in [007])"]):
        assert density.ask(queries) == pytest.approx(quoted)


BIG = 1_700_000_000_000_000_001


def test_huge_integers_stay_distinct(read_column):
    values = [BIG + 10 * n for n in range(40)]
    for table in (load_table(None, frame={"v": np.array(values)}), read_column(values)):
        assert decode(table.values, table.columns)["v"].tolist() == values
    density = tdl.density.from_bytes(fit({"t": np.array(values)}).to_bytes())
    queries = [f"P(t <= {BIG + 195})", f"P(t - {BIG} <= 195)", f"P(t in ({BIG + 1}))"]
    assert density.ask(queries) == pytest.approx([0.5, 0.5, 0], abs=0.01)
    assert abs(int(density.sample(500, seed=0).t.max()) - values[-1]) < 200


@pytest.mark.parametrize("kind", [None, Category()])
def test_huge_codes_beside_a_null_stay_distinct(kind):
    frame = pa.table({"v": [2**53 + 1, 2**53, None, 2**53 + 1, 2**53]})
    table = load_table(None, frame=frame, declared={"v": kind})
    assert table.columns[0].levels == (2**53, 2**53 + 1)
    np.testing.assert_array_equal(table.values[:, 0], [1, 0, np.nan, 1, 0])


def test_samples_keep_the_decimals_of_the_rows():
    prices = np.random.default_rng(0).lognormal(6, 1, 143).round(2)
    density = fit({"year": np.arange(1880, 2023), "price": prices})
    rows = density.sample(300, seed=1)
    assert rows.year.dtype == "int64" and (rows.price == rows.price.round(2)).all()
    assert (density.sample(300, 1, "400 < price < 400.02").price > 400).all()


SIZES = ["small", "medium", "large", "huge"]
WORN = ["large", "small", "medium", "small"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"size": pd.Categorical(WORN, SIZES, ordered=True)}),
        pl.DataFrame({"size": pl.Series(WORN, dtype=pl.Enum(SIZES))}),
    ],
)
def test_an_ordered_category_keeps_its_order(frame):
    density = tdl.density.from_bytes(fit(frame).to_bytes())
    assert density.columns[0].levels == tuple(SIZES)
    queries = ['P(size < "large")', "P(size >= medium)", 'P("small" < size)', "P(size > large)"]
    assert density.ask(queries) == pytest.approx([0.75, 0.5, 0.5, 0], abs=1e-6)
    assert density.sample(3).dtypes["size"].ordered


def test_an_unordered_category_has_no_order():
    density = fit(pl.DataFrame({"size": pl.Series(WORN, dtype=pl.Categorical)}))
    assert density.columns[0].levels == ("large", "medium", "small")
    with pytest.raises(tdl.QueryError, match="is a category"):
        density.ask('P(size < "large")')


@pytest.mark.parametrize("late", ["2", "x", 2.5, dt.date(2024, 1, 1)])
def test_a_column_of_objects_reads_alike_at_any_length(monkeypatch, late):
    def outcome():
        frame = pd.DataFrame({"v": pd.Series([1, 2, 3] * 20 + [late] * 70, dtype=object)})
        table = load_table(None, frame=frame.assign(k="a"))
        return table.columns, table.values.tolist()

    try:
        whole = outcome()
    except DataError as error:
        monkeypatch.setattr(batches, "BATCH_ROWS", 60)
        with pytest.raises(DataError, match=error.message):
            outcome()
    else:
        monkeypatch.setattr(batches, "BATCH_ROWS", 60)
        assert outcome() == whole


def test_weights_go_by_index():
    frame = pd.DataFrame({"v": [1.5, 2.5, 4.0]}, index=[7, 8, 9])
    weights = pd.Series([3.0, 2.0, 1.0], index=[9, 8, 7])
    assert load_table(None, frame=frame, weights=weights).weights.tolist() == [1, 2, 3]
    with pytest.raises(DataError, match="index"):
        load_table(None, frame=frame, weights=weights.reset_index(drop=True))


def test_a_workbooks_merged_and_text_cells(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["region", "version", "day", "price"])
    for n in range(6):
        region = {0: "north", 4: "south"}.get(n)
        sheet.append([region, ("1.1", "1.10")[n % 2], dt.date(2024, 1, n + 1), n + 0.125])
    sheet.merge_cells("A2:A5")
    sheet.merge_cells("A6:A7")
    workbook.save(path := tmp_path / "t.xlsx")
    table = load_table(TableFile(path))
    rows = decode(table.values, table.columns)
    assert rows.region.tolist() == ["north"] * 4 + ["south"] * 2
    assert rows.version.tolist() == ["1.1", "1.10"] * 3
    assert rows.day.tolist() == pd.date_range("2024-01-01", periods=6).tolist()
    assert np.array_equal(encode(rows, table.columns)[0], table.values)
