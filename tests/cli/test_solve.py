import json
from pathlib import Path

import pytest

import tdl


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_model_is_named_after_the_spec_and_the_report_fits_a_screen(run):
    result = run("solve", "shop.tdl")
    assert tdl.load("shop.tdlm").about.rows == 60
    assert "optimal" in result.stdout and len(result.stdout.splitlines()) <= 24
    assert "shop.tdlm" in result.stderr


def test_json_is_the_python_report(run):
    Path("s.tdl").write_text(
        'data "shop.csv"\ntouchstone t = boxes(count=20)\nmodel sv_mixture(bandwidth=0.4)'
    )
    printed = strict(run("solve", "s.tdl", "--json", "--backend", "scs", "-o", "x").stdout)
    assert printed["bytes"] == Path("x").stat().st_size
    assert printed["seconds"]["solve"] < printed["seconds"]["total"]
    assert {**printed, "seconds": 0} == {**tdl.solve("s.tdl", backend="scs").report, "seconds": 0}


def test_data_replaces_the_specs_table(run):
    Path("other.csv").write_text("z\n1.5\n2.25\n7.1\n")
    report = strict(run("solve", "shop.tdl", "--data", "other.csv", "--json").stdout)
    assert (report["rows"], report["columns"][0]["name"]) == (3, "z")


def test_an_infeasible_spec_names_its_lines_and_keeps_the_old_model(run):
    old = Path("m.tdlm").read_bytes()
    Path("s.tdl").write_text(
        'data "shop.csv"\nknown P(kind = "tea") = 0.7\nknown P(kind = "jam") = 0.4\n'
    )
    result = run("solve", "s.tdl", "-o", "m.tdlm", "--json", status=3)
    printed = strict(result.stdout)
    assert printed["status"] == "infeasible" and "infeasible" in result.stderr
    assert printed["widening"] == pytest.approx(0.05, rel=0.01)
    assert [line["line"] for line in printed["lines"]] == [2, 3]
    assert Path("m.tdlm").read_bytes() == old


@pytest.mark.parametrize("flag", ["-o", "--report"])
@pytest.mark.parametrize("target", ["s.tdl", "shop.csv", "link", "events.txt", "facts.txt"])
def test_no_output_overwrites_an_input(run, flag, target):
    Path("events.txt").write_text("price > 50\n")
    Path("facts.txt").write_text("query,value\nmean(price),50\n")
    Path("s.tdl").write_text(
        'data "sh*.csv"\ntouchstone e = events("events.txt")\nknown "facts.txt"'
    )
    Path("link").symlink_to("shop.csv")
    old = Path(target).read_bytes()
    assert "would overwrite" in run("solve", "s.tdl", flag, target, status=2).stderr
    assert Path(target).read_bytes() == old


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "x", "--report", "./x"], "two outputs"),
        (["--report", "shop.tdlm"], "two outputs"),
        (["-o", "nowhere/x"], "no folder"),
        (["-o", "."], "is a folder"),
        (["--data", "m.tdlm", "-o", "m.tdlm"], "would overwrite"),
    ],
)
def test_outputs_are_checked_before_solving(run, monkeypatch, options, message):
    monkeypatch.setattr("tdl.solving.solve", lambda *_, **__: pytest.fail("it solved"))
    assert message in run("solve", "shop.tdl", *options, status=2).stderr


def test_an_unknown_backend_gets_a_suggestion(run):
    result = run("solve", "shop.tdl", "--backend", "nativ", "--json", status=2)
    assert "native" in result.stderr and not result.stdout


def test_long_work_prints_plain_progress(run, monkeypatch):
    monkeypatch.setattr("tdl.cli.progress.QUIET_SECONDS", 0)
    result = run("solve", "shop.tdl", "--json")
    assert " s] reading rows" in result.stderr and "\x1b" not in result.stderr
    assert strict(result.stdout)["status"] == "optimal"
