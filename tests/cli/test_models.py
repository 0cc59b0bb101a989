import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tdl
from tdl.plugin.loading import Broken, Entry, Registry


def test_ask_prints_arguments_and_then_the_file(run, shop):
    queries = ["mean(price)", "P(price > 50)", 'count(kind = "tea")']
    stdin = f"\ufeff# comment\r\n{queries[1]}\r\n\r\n{queries[2]}\r\n".encode()
    printed = run("ask", "m.tdlm", queries[0], "--file", "-", stdin=stdin).stdout
    assert list(map(float, printed.splitlines())) == pytest.approx(shop.ask(queries), rel=1e-14)


def test_ask_as_json_has_the_method_and_error(run):
    (answer,) = json.loads(run("ask", "m.tdlm", "P(price > 50)", "--json").stdout)
    assert (answer["query"], answer["method"], answer["error"]) == ("P(price > 50)", "exact", 0)


def test_ask_adds_the_ends_of_the_interval(run):
    (answer,) = json.loads(run("ask", "m.tdlm", "mean(price)", "--json").stdout)
    printed = run("ask", "m.tdlm", "mean(price)", "--interval").stdout.split("\t")
    assert list(map(float, printed)) == pytest.approx([answer[k] for k in ("value", "low", "high")])
    assert answer["low"] < answer["value"] < answer["high"] and answer["se"] > 0


def test_a_bad_query_is_placed_in_its_file_and_nothing_is_answered(run):
    Path("q.txt").write_text("P(price > 1)\n\nP(prize > 1)\n")
    result = run("ask", "m.tdlm", "--file", "q.txt", status=2)
    assert "q.txt:3:3" in result.stderr and not result.stdout


def test_ask_loads_nothing_that_it_does_not_need(start):
    setup = "import atexit, sys\natexit.register(lambda: print(*sys.modules))"
    loaded = set(start("ask", "m.tdlm", "P(price > 50)", setup=setup).communicate()[0].split())
    heavy = {"numba", "pandas", "pyarrow", "rich", "matplotlib", "pluggy", "tdl_families"}
    assert "tdl.density" in loaded and not heavy & loaded


def test_score_gives_one_row_for_each_and_notes_apart(run, shop):
    Path("t.csv").write_text("kind;price\ntea;50,5\nfig;40\njam;\n")
    result = run("score", "m.tdlm", "t.csv", "--decimal", ",")
    logs = pd.read_csv(io.StringIO(result.stdout))["logpdf"]
    rows = pd.DataFrame({"price": [50.5, np.nan], "kind": ["tea", "jam"]})
    assert logs[[0, 2]].tolist() == pytest.approx(shop.logpdf(rows))
    assert logs[1] == -np.inf and "1 value of 'kind'" in result.stderr


def test_sample_is_repeatable_and_meets_its_condition(run):
    arguments = ("sample", "m.tdlm", "-n", "40", "--seed", "3", "--given", "price > 55")
    text = run(*arguments).stdout
    rows = pd.read_csv(io.StringIO(text))
    assert text == run(*arguments).stdout and len(rows) == 40 and (rows["price"] > 55).all()
    assert run("sample", "m.tdlm", "-n", "0").stdout == "price,kind\n"


def test_plot_writes_the_kind_of_file_that_is_named(run):
    run("plot", "m.tdlm", "price", "-o", "p.png")
    run("plot", "m.tdlm", "price", "kind", "--data", "shop.csv", "-o", "p.svg")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG") and "<svg" in Path("p.svg").read_text()
    assert "png" in run("plot", "m.tdlm", "-o", "p.doc", status=2).stderr
    assert "would overwrite" in run("plot", "m.tdlm", "-o", "m.tdlm", status=2).stderr
    assert "'price'" in run("plot", "m.tdlm", "prize", "-o", "q.png", status=2).stderr


def test_show_says_that_a_model_holds_rows(run):
    assert "holds real rows" in run("show", "m.tdlm").stdout
    shown = json.loads(run("show", "m.tdlm", "--json").stdout)
    assert shown["holds_rows"] and shown["bytes"] == Path("m.tdlm").stat().st_size
    assert "not a tdl model" in run("show", "shop.csv", status=2).stderr


def test_names_are_never_markup_or_escapes(run):
    frame = pd.DataFrame({"[red]a\x1b]0;x\x07": [1.5, 2.25, 4.1]})
    tdl.solve(tdl.parse("model kde"), data=frame).density.save("h.tdlm")
    assert r"[red]a\x1b]0;x\x07" in run("show", "h.tdlm").stdout


def test_plugins_lists_options_origins_and_reasons(run, monkeypatch):
    assert "bandwidth" in run("plugins").stdout

    @dataclass(frozen=True)
    class Absent:
        """A solver that is not there."""

        unavailable = staticmethod(lambda: "it needs a licence")
        name = "absent"

    offered = Registry(
        (Entry("backend", "absent", Absent, "acme"),), (Broken("b", "o", "no luck"),)
    )
    monkeypatch.setattr("tdl.plugin.loading.registry", lambda: offered)
    text = run("plugins").stdout
    assert "absent (acme)" in text and "it needs a licence" in text and "b (o): no luck" in text


def test_version_and_help(run):
    assert run("--version").stdout == f"tdl {tdl.__version__}\n"
    assert "--given" in run("sample", "-h").stdout
