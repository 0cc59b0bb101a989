import re

import numpy as np
import pandas as pd
import pytest

from tdl.errors import DataError
from tdl.io.readers import delimited
from tdl.io.table_file import TableFile
from tdl.schema.columns import Column
from tdl.table import loading
from tdl.table.encoding import encode_file
from tdl.table.loading import load_table

SALES = [100 + n * 7 % 50 for n in range(60)]


def sales(rows):
    return "label,sales\n" + "".join(f"{label},{amount}\n" for label, amount in rows)


PLAIN = [("nsew"[n // 15], amount) for n, amount in enumerate(SALES)]
GROUPS = [PLAIN[start : start + 15] for start in range(0, 60, 15)]
DATED = list(zip(pd.date_range("2024-01-01", periods=60).date, SALES, strict=True))


def with_subtotals(label, above=False):
    blocks = [[*rows, (label, sum(x for _, x in rows))] for rows in GROUPS]
    return [row for block in blocks for row in ([block[-1], *block[:-1]] if above else block)]


TOTALS = {
    "labelled": [*PLAIN, ("Total", sum(SALES))],
    "among dates": [*DATED, ("TOTAL:", sum(SALES))],
    "any label": [*PLAIN, ("Kaikki", sum(SALES))],
    "no label, rounded": [*PLAIN, ("", sum(SALES) + 1)],
    "at the top": [("World", sum(SALES)), *PLAIN],
    "with an average": [*PLAIN, ("Total", sum(SALES)), ("Average", np.mean(SALES))],
    "halves": [*PLAIN, *[("Total", sum(SALES) // 2)] * 2],
    "subtotals": with_subtotals("Subtotal"),
    "subtotals, any label": [*with_subtotals("x"), ("y", sum(SALES))],
    "subtotals above": with_subtotals("x", above=True),
    "subtotals and a total": [*with_subtotals("n total"), ("Everything", sum(SALES))],
}


@pytest.mark.parametrize("case", TOTALS)
def test_totals_are_left_out_with_a_note(read, case):
    table = read(sales(TOTALS[case]))
    assert table.values[:, 1].tolist() == SALES
    assert "adds up other rows" in table.notes[0]


@pytest.mark.parametrize("case", ["any label", "subtotals"])
def test_totals_are_left_out_of_a_sampled_table(read, monkeypatch, case):
    monkeypatch.setattr(loading, "HELD_ROWS", 20)
    table = read(sales(TOTALS[case]))
    assert table.scan and table.rows == 60


def test_a_total_of_few_rows_or_of_both_signs(read):
    assert read(sales([("x", 10), ("y", 20), ("z", 35), ("Everything", 65)])).rows == 3
    assert read(sales([("x", -10.25), ("y", 200), ("z", -35), ("Net", 154.75)])).rows == 3


def test_totals_are_found_without_their_label_and_can_be_kept(tmp_path):
    (path := tmp_path / "t.csv").write_text(sales(TOTALS["labelled"]))
    assert load_table(TableFile(path), declared={"sales": None}, only=True).rows == 60
    assert load_table(TableFile(path, keep_totals=True)).rows == 61


@pytest.mark.parametrize(
    "rows",
    [
        [(("Total", "Partial")[n % 2], 50 + n // 2) for n in range(40)],
        [("dose", x) for x in (1, 1, 2, 4, 8, 16, 32, 64)],
        [("plot", x) for x in (10, 20, 30) * 8],
        [*PLAIN, ("outlier", 9000)],
    ],
)
def test_rows_that_only_resemble_totals_stay(read, rows):
    assert read(sales(rows)).rows == len(rows)


@pytest.mark.parametrize("block", [64, 1 << 20])
def test_short_rows_are_filled_out_in_place(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    lines = [f'{n + 5};"a;b"' + (f";{n % 7}" if n % 40 < 8 else "") for n in range(100)]
    table = read("\n".join(["n;s;last", *lines]))
    assert table.values[:, 0].tolist() == list(range(5, 105))
    assert table.columns[1].levels == ("a;b",)
    expected = [n % 7 if n % 40 < 8 else np.nan for n in range(100)]
    np.testing.assert_array_equal(table.values[:, 2], expected)
    assert "76 rows" in table.notes[0]
    with pytest.raises(DataError, match="row 102, column 'n': 'x'"):
        read("\n".join(["n;s;last", *lines, "x;y"]))


SURVEY = "id,Cycle?,Which days?,,Age\n,Response,Weekdays,Weekends,Response\n" + "".join(
    f"{900 + n},{'YN'[n % 2]},{'Weekdays' * (n % 3 > 0)},{'Weekends' * (n % 4 > 0)},{n % 5}-9\n"
    for n in range(40)
)
UNITS = "site,depth,flow\n,m,l/s\n" + "a,1.5,2\nb,2.5,3\n" * 20
GROUPED = ",2023,,2024,\nsite,in,out,in,out\n" + "a,1,2,3,4\nb,5,6,7,8\n" * 20


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (
            SURVEY,
            ["Cycle? Response", "Which days? Weekdays", "Which days? Weekends", "Age Response"],
        ),
        (UNITS, ["site", "depth m", "flow l/s"]),
        ("A title\n" + UNITS, ["site", "depth m", "flow l/s"]),
        (GROUPED, ["site", "2023 in", "2023 out", "2024 in", "2024 out"]),
    ],
    ids=["survey", "units", "titled", "grouped"],
)
def test_two_header_rows(read, content, names):
    with pytest.raises(DataError, match="header=2"):
        read(content)
    table = read(content, header=2)
    assert ([column.name for column in table.columns], table.rows) == (names, 40)


def test_no_header(read):
    assert read("a,b\na,c\n", header=0).rows == 2


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("item,x\npipe,1\n" + '",2\n' * 10, 3),
        (
            "item,x\n" + "a,1\n" * 300 + '"big,2\n' + "a,1\n" * 400 + 'pipe 12",3\n' + "a,1\n" * 9,
            302,
        ),
        ('x,item\n1,"two\nlines"\n2,"\n3,"\n4,b\n', 4),
        ("s,t\n" + 'a,"b\n' + "a,b\n" * 5 + 'a,"c\n' + "a,b\n" * 5, 2),
        ("s,t\n" + 'a,"b"\na,"c\na,"b"\n', 3),
        ("s\n" + 'a\n"b\na\n"c\na\n', 3),
    ],
    ids=["ditto", "stray", "last cell", "no numbers", "among quoted cells", "one column"],
)
def test_a_stray_quote_is_named_and_can_be_read_as_text(read, content, line):
    with pytest.raises(DataError, match=re.compile(f"line {line}: .*quotes=false", re.DOTALL)):
        read(content)
    if "two" not in content:
        assert read(content, quotes=False).rows == content.count("\n") - 1


@pytest.mark.parametrize("text", ["a; b\nc; d\n" * 12, "Hello,\nthanks, all", 'say "hi";\nbye'])
def test_quoted_cells_may_hold_lines_and_separators(read, text):
    frame = pd.DataFrame({"n": np.arange(300) % 7, "text": text, "x": np.arange(300) % 3})
    table = read(frame.to_csv(index=False))
    assert table.columns[1].levels == (text.strip(),) and table.rows == 300


def test_a_stray_quote_does_not_pass_for_a_short_row(read):
    with pytest.raises(DataError, match="row 3: a quotation runs on"):
        read('a,b,c\n"1","x","3"\n"2","y,"3"\n"1","x","3"\n')


def test_a_long_cell_in_the_first_rows(read):
    assert read("a,b\n1," + "x" * 200_000 + "\n" + "2,t\n" * 300).rows == 301


@pytest.mark.parametrize(
    ("content", "names"), [("x,y\n1,1\n,\n\n2,2\n,\n", "xy"), ("x\n1\n\n2\n\n", "x")]
)
def test_a_row_of_gaps_is_scored_in_its_place(tmp_path, content, names):
    (path := tmp_path / "t.csv").write_text(content)
    ((values, _),) = encode_file(path, [Column(name) for name in names])
    np.testing.assert_array_equal(values[:, 0], [1, np.nan, 2, np.nan])
