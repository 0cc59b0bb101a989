"""Cross-tabs, read as they are published."""

import pytest

import tdl

COLUMNS = "column region: category(levels=[North, South])\ncolumn sex: category(levels=[F, M])\n"


def solve(tmp_path, spec, data=None, **files):
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text, "utf-8")
    lines = [spec, *(f'known "{name}.csv"' for name in files)]
    return tdl.solve(tdl.parse("\n".join(lines), folder=tmp_path), data=data)


SHARES = "population 10000\n"
MARGINS = "known P(region = North) = 0.4\n"


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("", "region,sex,count|North,F,1000|North,M,3000|South,F,2000|South,M,4000"),
        (
            "",
            'Region,sex,Count|North,F,"1,000"|North,M,"3,000"|North,Total,"4,000"|'
            'South,F,"2,000"|South,M,"4,000"|All,All,"10,000"',
        ),
        (SHARES, "region,sex,share|North,F,10%|North,M,30%|South,F,20%|South,M,40%"),
        (SHARES, "region,sex,share|North,F,10|North,M,30|South,F,20|South,M,40"),
        (COLUMNS, "region,F,M,All|North,1000,3000,4000|South,2000,4000,6000|All,3000,7000,10000"),
        (COLUMNS, "region,F,M,Total|North,x,[c],4000|South,2000,4000,6000|Total,3000,7000,10000"),
        (COLUMNS, "region \\ sex;F;M|North;1000;3000|South;2000;4000|Source: a census;;"),
        (COLUMNS + SHARES, "region,F,M|North,0.1,0.3|South,0.2,0.4"),
        (COLUMNS + SHARES + MARGINS, "region,F,M|North,25%,75%|South,33.333333%,66.666667%"),
    ],
)
def test_every_layout_gives_the_same_table(tmp_path, spec, text):
    density = solve(tmp_path, spec, table=text.replace("|", "\n")).density
    cells = [f"count(region = {r} and sex = {s})" for r in ("North", "South") for s in "FM"]
    assert density.ask(cells) == pytest.approx([1000, 3000, 2000, 4000], rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("integer", ["Under 18", "18-64", "65+"]),
        ("integer", ["0 to 18", "18 to 65", "65 years and over"]),
        ("real", ["0\u201317", "18\u201364", ">= 65"]),
        ("real", ["< 18", '"[18, 65)"', "65 or more"]),
    ],
)
def test_bands_of_a_number_leave_no_value_out(tmp_path, kind, labels):
    text = "age,count\n" + "".join(map("{},{}\n".format, labels, (200, 650, 150)))
    density = solve(tmp_path, f"column age: {kind}(min=0, max=99)", ages=text).density
    assert density.ask(["count(age < 18)", "count(age >= 65)"]) == pytest.approx([200, 150])


def test_cells_that_a_complete_table_leaves_out_are_empty(tmp_path):
    density = solve(tmp_path, "", t="a,b,count\nu,x,3\nu,y,4\nv,x,5\n").density
    assert density.ask("count(a = v and b = y)") == pytest.approx(0, abs=1e-6)


def test_a_file_of_queries_may_have_decimal_commas_and_blank_lines(tmp_path):
    text = '\ufeffQuery; Value;Within\r\nP(sex = "F");0,3;\r\n\r\nP(region = North);0,2;0,05\r\n'
    density = solve(tmp_path, COLUMNS, totals=text).density
    assert density.ask(["P(sex = F)", "P(region = North)"]) == pytest.approx([0.3, 0.25])


def test_rounding_is_no_conflict_but_more_than_that_is(tmp_path):
    result = solve(tmp_path, "", t="a,share\nu,33.3%\nv,33.3%\nw,33.3%\n")
    assert result.density.ask("P(a = u)") == pytest.approx(1 / 3)
    assert "rounding" in result.report["notes"][0]
    with pytest.raises(tdl.InfeasibleError, match=r"t\.csv:2"):
        solve(tmp_path, "", t="a,share\nu,0.5\nv,0.3\nw,0.3\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region,count\nNorth,5\n", "needs the size of the population"),
        ("region,count\nNorth,5\nNorth,6\n", "row 3: North is also on row 2"),
        ("region,count\nNorth,5\nSouth,many\n", "row 3, column 'count'"),
        ("region,count\nNorth,5\nSouth,-1\n", "is not a count"),
        ("region,share\nNorth,5\nSouth,3\n", "share on row 2 is over 1"),
        ("region,count\nNorth,5\nEast,6\n", r"t\.csv:3.*no category 'East'"),
        ("place,count\nNorth,5\n", "column 'place', which the model does not have"),
        ("region,people\nNorth,5\n", "labels of no other column"),
        ("place,people\nNorth,5\n", "no column 'query'"),
        ("region,count\n", "no facts"),
        ("query,total\nP(sex = F),3\n", "no column 'value'"),
        ("query,value\nmean(x),3\nmean(y),\n", "row 3, column 'value'"),
        ("query,value,within\nmean(x),3,-1\n", "row 2, column 'within'"),
        ("query,value\n", "no facts"),
        ("query,value,margin\nmean(x),3,1\n", "has a column 'margin'"),
        ("query;value\nmean(x);12,400\n", r'thousands="," in known table\('),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(tdl.InputError, match=message):
        solve(tmp_path, "", {"region": ["North", "South"] * 9, "sex": ["F", "M", "M"] * 6}, t=text)
