from pathlib import Path

import pytest

from language.vocabulary import FOLDER, VOCABULARY, check
from tdl.errors import SpecError
from tdl.language.checker import check_call
from tdl.language.spec import Spec

WHOLE = """
minimize abs(t) + 2e-3 * nll()   # before the touchstone that it names
data table("survey.csv", weights=design_weight)
column carat, `unit price`, data
column carat, table: real(min=0)
touchstone t = ranges(
    count=20,  # a line continues inside brackets
on=[a, b],
)
model mixture
subject to t within 0.02
population 52000
known P(sex = "Female" | age >= 65) = 0.09 within 0.002
known mean(income) = -31000
known "totals.csv"
seed 7
"""


def test_every_statement():
    spec = check(WHOLE)
    assert spec.data.options == {"path": FOLDER / "survey.csv", "weights": "design_weight"}
    assert [[name.text for name in line.names] for line in spec.columns] == [
        ["carat", "unit price", "data"],
        ["carat", "table"],
    ]
    assert (spec.columns[0].type, spec.columns[1].type.options) == (None, {"min": 0.0})
    assert spec.touchstones["t"].name == "boxes"
    assert spec.touchstones["t"].options == {"count": 20, "on": ("a", "b")}
    assert (spec.model.name, spec.model.options) == ("mixture", {})
    assert [(term.coefficient, term.call.name, term.call.options) for term in spec.objective] == [
        (1.0, "abs", {"touchstone": "t"}),
        (0.002, "nll", {}),
    ]
    assert [(each.touchstone, each.epsilon) for each in spec.constraints] == [("t", 0.02)]
    assert [(fact.query.text, fact.value, fact.epsilon) for fact in spec.facts] == [
        ('P(sex = "Female" | age >= 65)', 0.09, 0.002),
        ("mean(income)", -31000, 0),
    ]
    assert [each.path for each in spec.fact_files] == [FOLDER / "totals.csv"]
    assert (spec.population, spec.seed) == (52000, 7)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_and_byte_order_mark_change_nothing(line_end):
    assert check("\ufeff" + WHOLE.replace("\n", line_end)) == check(WHOLE)


@pytest.mark.parametrize("text", ["", "\n  # nothing\n"])
def test_an_empty_spec_is_valid(text):
    assert check(text) == Spec("s.tdl")


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ('"a.csv"', FOLDER / "a.csv"),
        ("a.csv", FOLDER / "a.csv"),
        ("table(path='parts/*.csv')", FOLDER / "parts/*.csv"),
        ('"/a.csv"', Path("/a.csv")),
        ('"~/a.csv"', Path.home() / "a.csv"),
    ],
)
def test_path(written, path):
    data = check(f"data {written}").data
    assert (data.name, data.options) == ("table", {"path": path})


@pytest.mark.parametrize(
    ("place", "text", "expected"),
    [
        ("touchstones", "boxes(1e3)", 1000),
        ("touchstones", "boxes(all)", "all"),
        ("touchstones", 'boxes(count="all")', "all"),
        ("touchstones", "boxes(columns=1..4)", range(1, 5)),
        ("touchstones", "boxes(columns=3)", range(3, 4)),
        ("touchstones", "boxes(on=a)", ("a",)),
        ("touchstones", "boxes(on=[])", ()),
        (
            "touchstones",
            'boxes(on=[`a b`, "c", 2020, true, tune])',
            ("a b", "c", "2020", "true", "tune"),
        ),
        ("touchstones", "boxes(over=[[a, b], c])", (("a", "b"), ("c",))),
        ("touchstones", "boxes(over=a)", (("a",),)),
        ("families", "mixture(1)", 1.0),
        ("families", "mixture(auto)", "auto"),
        ("families", "mixture(size=8 KB)", 8192),
        ("families", "mixture(size=8KB)", 8192),
        ("families", "mixture(size=1.5 mb)", 1572864),
        ("families", "mixture(size=500 B)", 500),
        ("families", "mixture(size=500)", 500),
        ("families", "mixture(standardize=false)", False),
        ("families", 'mixture(standardize="false")', False),
        ("types", "category([a, 1, 1.5, true, 'true', '1'])", ("a", 1, 1.5, True, "true", "1")),
        ("sources", "table(a, sheet=2)", 2),
        ("sources", "table(a, sheet='2')", "2"),
    ],
)
def test_value_is_read_by_its_declared_type(place, text, expected):
    *_, value = check_call(text, "", FOLDER, getattr(VOCABULARY, place)).options.values()
    assert repr(value) == repr(expected)


def test_a_lone_call_is_never_tuned():
    with pytest.raises(SpecError, match="cannot stand here"):
        check_call("mixture(tune(1, 2))", "", FOLDER, VOCABULARY.families)


def test_tunes_form_a_grid():
    spec = check("""
        touchstone t = boxes
        model mixture(width=tune(auto, 1, 1.0), size=1 KB)
        minimize abs(t, epsilon=tune(0.5)) + tune(1, 2) * nll + tune(3) * nll
        subject to t within tune(0.1, 0.2)
        known mean(x) = 1 within tune(4)
    """)
    assert [(tune.label, tune.values) for tune in spec.tunes] == [
        ("mixture.width", ("auto", 1.0)),
        ("abs(t).epsilon", (0.5,)),
        ("nll.coefficient", (1.0, 2.0)),
        ("nll.coefficient#2", (3.0,)),
        ("t.within", (0.1, 0.2)),
        ("mean(x).within", (4.0,)),
    ]
    candidates = spec.candidates()
    assert len({tuple(choice.values()) for choice, _ in candidates}) == len(candidates) == 8
    for choice, settled in candidates:
        assert settled.tunes == ()
        assert settled.model.options == {"width": choice["mixture.width"], "size": 1024}
        assert settled.objective[1].coefficient == choice["nll.coefficient"]
        assert settled.constraints[0].epsilon == choice["t.within"]
        assert settled.facts[0].epsilon == 4


def test_a_spec_without_tunes_is_its_own_candidate():
    spec = check(WHOLE)
    assert spec.candidates() == [({}, spec)]
