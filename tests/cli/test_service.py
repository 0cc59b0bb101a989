"""A service's needs: one process for many queries, SQL as CSV, and few libraries."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import tdl
from exact import exact_model
from tdl.cli import main
from tdl.schema.columns import Column

# Every import outside the standard library fails, but for those of a light install.
LIGHT = """
import sys
kept = {*sys.stdlib_module_names, "tdl", "numpy", "click", "lark", "sqlglot"}
class Light:
    def find_spec(self, name, *rest):
        if name.split(".")[0] not in kept and name[0] != "_":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Light())
from tdl.cli import main
main()
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("service") / "penguins.tdlm"
    data = Path(__file__).parents[2] / "specs" / "penguins.csv"
    tdl.solve(tdl.parse("minimize nll"), data=data).density.save(path)
    return str(path)


def light(*arguments):
    pipe = subprocess.PIPE
    command = [sys.executable, "-c", LIGHT, *arguments]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def test_a_light_install_answers_each_line_as_it_arrives_and_outlives_a_wrong_one(model):
    texts = [
        "count(sex = female)",
        "mean(body_mass_g | species = Gentoo)",
        "mean(weight)",
        "quantile(bill_length_mm, 0.9)",
        "sum(bill_length_mm * bill_depth_mm)",
        "P(bill_length_mm > 2.5 * bill_depth_mm)",
    ]
    records = []
    with light("ask", model, "--file", "-", "--json-lines") as process:
        for text in texts:
            print(f"# a comment\n{text}", file=process.stdin, flush=True)
            records.append(json.loads(process.stdout.readline()))
        output, errors = process.communicate(timeout=60)
    assert (output, process.returncode) == ("", 2) and "<stdin>:6:6" in errors
    assert records.pop(2)["value"] is None and texts.pop(2)
    for record, answer in zip(records, tdl.load(model).answers(texts), strict=True):
        expected = answer.value, answer.low, answer.high
        assert (record["value"], record["low"], record["high"]) == pytest.approx(expected)


def test_a_wrong_line_among_many_keeps_the_lines_in_step(model):
    lines = "P(sex = male)\r\nP(sex = 'm\xe2le')\n\nP(sex is missing)"
    result = CliRunner().invoke(main, ["ask", model, "--file", "-"], input=lines.encode("latin-1"))
    first, wrong, last = map(float, result.stdout.split())
    assert result.exit_code == 2 and wrong != wrong
    assert [first, last] == pytest.approx(tdl.load(model).ask(lines.splitlines()[::3]))


def test_a_light_install_answers_sql_with_intervals(model):
    text = "SELECT sex, count(*), median(body_mass_g), stddev(bill_depth_mm) FROM t GROUP BY 1"
    with light("sql", model, text, "--interval") as process:
        output, errors = process.communicate(timeout=60)
    expected = tdl.load(model).sql(text, interval=True)
    header, first, *_ = (line.split(",") for line in output.splitlines())
    assert (header, errors) == (list(expected), "")
    assert list(map(float, first[1:])) == pytest.approx(expected.iloc[0, 1:].tolist())


def test_a_file_of_statements_gives_tables_in_which_labels_stay_text(tmp_path):
    columns = [
        (Column("g", "category", levels=('=1+"1",',)), 1),
        (Column("d", "date", step=1.0, origin=19_723.0), 9),
    ]
    exact_model(4, 0, columns)[0].save(path := tmp_path / "m.tdlm")
    log = 'SELECT g, count(*) AS "@n" FROM t GROUP BY g; -- it\'s; one\n'
    log += "SELECT DISTINCT date_trunc('year', d) y FROM t"
    result = CliRunner().invoke(main, ["sql", str(path), "--file", "-"], input=log)
    assert result.stdout == 'g,\'@n\n"\'=1+""1"",",4\n\ny\n2024-01-01\n'
    result = CliRunner().invoke(main, ["sql", str(path), "--file", "-"], input=f"{log};\nDROP t")
    assert (result.exit_code, result.stdout) == (2, "") and "<stdin>:3:1: DROP" in result.stderr
