import json
import re
from pathlib import Path

import pandas as pd
import pytest

import tdl


def modelled(run, spec):
    return [c["name"] for c in json.loads(run("check", spec, "--json").stdout)["columns"]]


def test_init_writes_a_spec_that_solves_from_another_folder(run):
    Path("specs").mkdir()
    run("init", "shop.csv", "-o", "specs/a.tdl")
    assert "already exists" in run("init", "shop.csv", "-o", "specs/a.tdl", status=2).stderr
    with open("specs/a.tdl", "a") as spec:
        spec.write("model kde\n")
    assert tdl.solve("specs/a.tdl").density.columns == tdl.load("m.tdlm").columns


def test_the_commented_choices_of_init_are_a_valid_spec(run):
    text = run("init", "shop.csv").stdout
    for word in ("touchstone", "model", "minimize"):
        text = text.replace(f"# {word} ", f"{word} ")
    assert tdl.parse(text).model.options == {"size": 8192}


def test_init_keeps_the_options_that_read_the_table(run):
    Path("e.csv").write_bytes("größe;n\n1,5;-9\n2,25;4\n3,75;5\n".encode("cp1252"))
    run("init", "e.csv", "--encoding", "cp1252", "--decimal", ",", "--missing", "-9", "-o", "e.tdl")
    columns = json.loads(run("check", "e.tdl", "--json").stdout)["columns"]
    assert [(c["name"], c["missing"]) for c in columns] == [("größe", False), ("n", True)]


@pytest.mark.parametrize("name", ["a`\nseed 7\n#", "a\rseed 7", "x # y", "and", "a`b", "\x1b[2J"])
def test_a_header_cannot_inject_a_line(run, name):
    pd.DataFrame({name: [1.5, 2.25, 4.1], "k": ["u\nseed 7"] * 3}).to_parquet("h.parquet")
    text = run("init", "h.parquet").stdout
    Path("h.tdl").write_text(text)
    assert tdl.parse(text).seed == 0 and "\x1b" not in text
    assert modelled(run, "h.tdl") == [name, "k"]


def test_check_reports_every_error_at_once(run):
    Path("events.txt").write_text("price > 1\ncost > 2\n")
    lines = [
        'data "shop.csv"',
        "column prize, price, kind, knd",
        "model kde(bandwith=1)",
        'touchstone e = events("events.txt")',
        "touchstone b = boxes(on=[weight])",
        'known P(kind = "tee") = 0.5',
        "known mean(height) = 3",
    ]
    Path("s.tdl").write_text("\n".join(lines))
    errors = run("check", "s.tdl", status=2).stderr
    for place in ("2:8", "2:28", "3:11", "5:16", "6:", "7:"):
        assert f"s.tdl:{place}" in errors
    assert "events.txt:2:1" in errors


def test_check_reports_every_error_of_a_file(run):
    Path("e.txt").write_text("cost > 2\nprice > 1\nprice >\n")
    Path("f.csv").write_text("query,value\nP(cost > 2),0.5\nP(price > 1),2\nmean(price,3\n")
    Path("s.tdl").write_text('data "shop.csv"\ntouchstone e = events("e.txt")\nknown "f.csv"')
    places = re.findall(r"(\w\.\w+:\d):", run("check", "s.tdl", status=2).stderr)
    assert places == ["f.csv:2", "f.csv:3", "f.csv:4", "e.txt:1", "e.txt:3"]


def test_check_refuses_a_size_that_holds_no_component(run):
    Path("s.tdl").write_text('data "shop.csv"\nmodel tailored_mixture(size=60 B)')
    assert "s.tdl:2:7: the model cannot fit in 60 bytes" in run("check", "s.tdl", status=2).stderr
    Path("s.tdl").write_text('data "shop.csv"\nmodel tailored_mixture(size=300 B)')
    run("check", "s.tdl")


def test_check_gives_the_size_without_solving(run, monkeypatch):
    monkeypatch.setattr("tdl.fitting.fit.solve", lambda *_: pytest.fail("it solved"))
    Path("s.tdl").write_text('data "shop.csv"\ntouchstone t = boxes(count=7)\nmodel sv_mixture')
    text = run("check", "s.tdl").stdout
    assert "60 weights, 7 functions" in text and "minimize abs(t)" in text


def test_check_knows_the_limits_and_a_familys_refusals(run):
    Path("s.tdl").write_text('data "shop.csv"\nmodel hyperkernel')
    assert "is a category" in run("check", "s.tdl", status=2).stderr
    Path("s.tdl").write_text(
        "data marron_wand(1, rows=50000)\ntouchstone t = boxes(count=20000)\n"
        "model sv_mixture(bandwidth=1)"
    )
    assert "the limit is" in run("check", "s.tdl", status=2).stderr


def test_a_missing_spec_is_an_input_error(run):
    assert "cannot read none.tdl" in run("check", "none.tdl", status=2).stderr


@pytest.mark.parametrize("words", [("-v", "solve"), ("solve", "-v"), ("check", "--verbose")])
def test_verbose_shows_the_steps_on_standard_error(run, words):
    result = run(*words, "shop.tdl", "--json")
    assert "placing components: done in" in result.stderr and json.loads(result.stdout)
    assert "placing components: done in" not in run("check", "shop.tdl").stderr
