import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tdl.errors import DataError
from tdl.io.table_file import TableFile
from tdl.schema.declared import Category
from tdl.table.loading import load_table

PENGUINS = Path(__file__).parents[2] / "specs" / "penguins.csv"
CLEAN = "kind,mass,n\ncafé,1.5,1\ntea,NA,2\ncafé,2.25,2\nNA,1234.5,3\n"
VALUES = [[0, 1.5, 1], [1, np.nan, 2], [0, 2.25, 2], [np.nan, 1234.5, 3]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_clean(table):
    assert [column.name for column in table.columns] == ["kind", "mass", "n"]
    assert table.columns[0].levels == ("café", "tea")
    assert np.array_equal(table.values, VALUES, equal_nan=True)
    assert not table.left_out


FORMS = {
    "clean": (CLEAN, {}),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "old mac": (CLEAN.replace("\n", "\r"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "decimal commas": (EUROPEAN, {}),
    "stated separator": ("sep=;\n" + EUROPEAN, {}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "quoted": (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN), {}),
    "empty rows": (CLEAN.replace("\ntea", "\n\n  \n,,\ntea") + ",,\n\n", {}),
    "title": ("Drinks, by mass\n\n" + CLEAN, {}),
    "padded title": ("Drinks,,\nExported,2024-01-01,\n,,\n" + CLEAN, {}),
    "skip": ("a,b,c\n" + CLEAN, {"skip": 1}),
    "trailing separators": (CLEAN.replace("\n", ",\n"), {}),
    "trailing below the header": (re.sub(r"(\d)\n", r"\1,\n", CLEAN), {}),
    "other gaps": (CLEAN.replace(",NA", ",-").replace("NA", "#N/A"), {}),
    "own gaps": (CLEAN.replace(",NA", ",-9.0").replace("NA", "?"), {"missing": (-9, "?")}),
    "separate accent": (CLEAN.replace("é", "e\u0301", 1), {}),
    "thousands": (CLEAN.replace("1234.5", '"1,234.5"'), {"thousands": ","}),
    "european thousands": (EUROPEAN.replace("1234", "1.234"), {"thousands": "."}),
    "thousands shown": (CLEAN.replace("1234.5", '"1,234.5"'), {}),
    "european thousands shown": (EUROPEAN.replace("1234", "1.234"), {}),
    "spaced thousands": (EUROPEAN.replace("1234", "1\xa0234"), {}),
    "quoted decimal commas": (re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN), {}),
    "own separator": (CLEAN.replace(",", "^"), {"separator": "^"}),
    "named tab": (CLEAN.replace(",", "\t"), {"separator": "tab"}),
    "comments": ('# a "licence, of many lines\n' * 300 + "# kind,kg,count\n" + CLEAN, {}),
    "rule": (CLEAN.replace("n\n", "n\n-,-,-\n") + "=====\n", {}),
    "repeated header": (CLEAN.replace("\ntea", "\nkind,mass,n\ntea"), {}),
    "footnote": (CLEAN + "\nSource: a survey\n", {}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "gzip": (gzip.compress(CLEAN.encode()), {"name": "t.csv.gz"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_clean_table(read, form):
    content, options = FORMS[form]
    assert_clean(read(content, **options))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "not utf-8 text.*encoding="),
        (CLEAN.encode("utf-16"), "not utf-8 text.*encoding="),
        (("a\n" + "b\n" * 9000 + "é").encode("cp1252"), "not utf-8 text.*encoding="),
        ("title\n\n" + CLEAN + "tea,1,2,3\n", "row 8: 'tea,1,2,3' has 4 cells"),
        (CLEAN + "\n \ntea,#REF!,2\n", "row 8, column 'mass': '#REF!' is not a number.*missing="),
        ('a,b\n"1,500",1\n"2,250",2\n', 'row 2, column \'a\'.*decimal="," or thousands=","'),
        ("a;b\n12,400;1\n", "row 2: '12,400' could have a decimal mark or a thousands"),
        ("a;b\n1.234;1\n12.500;2\n", "row 2: '1.234' could have a decimal mark or a thousands"),
        ("x\n1,5\n2,5\n3,5\n", "row 2 holds data.*decimal="),
        ('n,s\n1,a\n2,"b\n3,c\n4,d\n', "line 3: a quotation mark joins the rows"),
        ('n,s\na,a\nb,"b\nc\n', "row 3: a quotation mark is never closed"),
        ("a,b\n5.5 mm,1\n7 mm,2\n", "row 2, column 'a': '5.5 mm' is not a number"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n", "has no rows"),
        ("", "is empty"),
    ],
)
def test_doubtful_files_name_the_cause(read, content, message):
    with pytest.raises(DataError, match=re.compile(message, re.DOTALL)):
        read(content)


def test_what_is_passed_over_is_noted(read):
    title, empty = read("Drinks\n" + CLEAN + "\n,,\n").notes
    assert "the header is row 2, below the title 'Drinks'" in title
    assert "passed over 2 rows without data" in empty


def test_a_file_without_a_header_keeps_its_first_row(read):
    table = read("5.1,a\n4.9,b\n4.7,a\n")
    assert table.values.tolist() == [[5.1, 0], [4.9, 1], [4.7, 0]]
    assert "without a header" in table.notes[0]
    assert [column.name for column in read("2001,2002\n5,6\n7,9\n").columns] == ["2001", "2002"]


def test_one_column(read):
    assert read("x\n1,5\n2\n3,5\n", decimal=",").values.ravel().tolist() == [1.5, 2, 3.5]
    assert read('x\n1.5\n""\n3\n').rows == 3


def test_a_pandas_index_is_left_out(read):
    table = read(pd.Series([1.5, 2.5, 4], name="v").to_csv())
    assert (list(table.left_out), table.values.ravel().tolist()) == (["unnamed_1"], [1.5, 2.5, 4])


def test_labels_of_a_file(read):
    content = "zip,code,flag,land,pain\n02134,2,TRUE,NA,None\n10001,1.0,false,DE,Mild\n"
    table = read(content, declared={"zip": Category(), "code": Category()}, missing=())
    levels = [("02134", "10001"), (1, 2), (False, True), ("DE", "NA"), ("Mild", "None")]
    assert [column.levels for column in table.columns] == levels
    assert table.values[0].tolist() == [0, 1, 1, 1, 1]
    assert read(content, declared={"land": Category(("NA", "DE"))}).values[:, 3].tolist() == [0, 1]


def test_near_duplicate_labels_are_noted(read):
    assert "'TEA' and 'tea'" in read(CLEAN + "TEA,1,1\n").notes[0]


def test_doses_as_labels_are_noted(read):
    assert "'dose' mostly spells numbers" in read("dose\n" + "5 mg\n10 mg\n" * 3).notes[0]


def test_names_and_cells_that_look_like_code_stay_text(read):
    table = read('"a""; DROP TABLE t; --",<b>\n\'); --,#1\n\'); --,#2\n')
    assert [(column.name, column.levels) for column in table.columns] == [
        ('a"; DROP TABLE t; --', ("'); --",)),
        ("<b>", ("#1", "#2")),
    ]


def test_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Nothing here"])
    sheet = workbook.create_sheet("Drinks")
    rows = [["café", 1.5, 1], ["tea", None, 2], [], ["café", "2.25", 2], ["NA", 1234.5, 3]]
    for row in [["A title"], [], ["kind", "mass ", "n"], *rows]:
        sheet.append([None, *row])
    workbook.save(path := tmp_path / "t.xlsx")
    assert_clean(load_table(TableFile(path, sheet="drinks")))
    assert_clean(load_table(TableFile(path, sheet=2)))
    assert_clean(load_table(TableFile(path)))
    with pytest.raises(DataError, match="did you mean 'Drinks'"):
        load_table(TableFile(path, sheet="drink"))


def test_a_workbooks_error_cells_are_gaps_with_a_note(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["a", "b"], [1.5, 2.5], [3.25, "#DIV/0!"], ["#REF!", 4.75]):
        workbook.active.append(row)
    workbook.save(path := tmp_path / "t.xlsx")
    table = load_table(TableFile(path))
    np.testing.assert_array_equal(table.values, [[1.5, 2.5], [3.25, np.nan], [np.nan, 4.75]])
    assert "the first of 2 is row 3, column 'b': #DIV/0!" in table.notes[0]


def test_parquet_and_npy(tmp_path):
    pd.read_csv(PENGUINS).to_parquet(tmp_path / "t.parquet")
    text, stored = (load_table(TableFile(p)) for p in (PENGUINS, tmp_path / "t.parquet"))
    assert text.columns == stored.columns
    assert np.array_equal(text.values, stored.values, equal_nan=True)
    np.save(tmp_path / "t.npy", np.array([[1.5, 2], [3, 4.5]]))
    assert load_table(TableFile(tmp_path / "t.npy")).values.tolist() == [[1.5, 2], [3, 4.5]]
    np.save(tmp_path / "pickled.npy", np.array([{}, {}]))
    with pytest.raises(DataError, match="cannot be read as an array"):
        load_table(TableFile(tmp_path / "pickled.npy"))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.npy", "t.csv.gz"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(DataError, match=f"{name} cannot be read"):
        read(b"not what it claims to be", name)


def test_globs_and_brackets(tmp_path):
    (folder := tmp_path / "year=1 [old]").mkdir()
    (folder / "d1.csv").write_text("a,b\n1,2\n")
    (folder / "d[1].csv").write_text("B;A\n4;3\n")
    assert load_table(TableFile(folder / "d[1].csv")).values.tolist() == [[4, 3]]
    assert load_table(TableFile(folder / "*.csv")).values.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(DataError, match=r"did you mean 'd1\.csv'"):
        load_table(TableFile(folder / "d2.csv"))
    with pytest.raises(DataError, match="no file matches"):
        load_table(TableFile(folder / "*.tsv"))


def test_penguins():
    table = load_table(TableFile(PENGUINS))
    assert table.rows == 344
    assert [column.step for column in table.columns] == [0, 0, 0.1, 0.1, 1, 25, 0, 1]
    assert np.isnan(table.values).sum(axis=0).tolist() == [0, 0, 2, 2, 2, 2, 11, 0]


def test_reading_a_file_does_not_import_pandas():
    code = (
        "import sys; from tdl.io.table_file import TableFile; assert 'pyarrow' not in sys.modules;"
        "from tdl.table.loading import load_table; load_table(TableFile(sys.argv[1]));"
        "assert 'pandas' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code, PENGUINS]).returncode == 0
