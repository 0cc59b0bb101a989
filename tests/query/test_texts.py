"""The shortcut for plain queries, and texts that are odd or very large."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdl
from exact import exact_model
from strategies import POPULATION, agree, density, draw_rows, events, mixture, mixtures
from tdl.language.parser import parse_query
from tdl.query.answers import parsed_answers
from tdl.query.shortcut import shortcut_answers
from tdl.schema.columns import Column

MODEL = density(mixture("inner atom", "tenths", "category", gaps=[0, 2]))
PLAIN = [
    "P(x0 > 0.12345678901234567)",
    "count(x0 between -1 and 2e0 and x1<=0.3)",
    " P( (x0>=0.3) and (x0 < 2)  and `x1` == 0.5 ) ",
    "P(x2 in (\"red\", 'dark blue',100) and x2 != red)",
    "P(x2 not in (true) or not 0.1 < X1 <= 0.6)",
    "count(x0 is missing | x2 is not missing and x1 > 0.2)",
    "P(not (x0 = 0.3 or x2 is missing) | x1 < 0.2 or x1 > 0.7)",
]
PARTS = [
    *[
        "P",
        "count",
        "mean",
        "quantile",
        "(",
        ")",
        "|",
        ",",
        "and",
        "or",
        "not",
        "in",
        "is",
        "missing",
        "between",
        "x0",
        "x1",
        "x2",
        "red",
        "true",
    ],
    *[
        "<",
        "<=",
        "=",
        "==",
        "!=",
        ">",
        "+",
        "-",
        "*",
        "/",
        "0",
        "0.3",
        "1e308",
        "1e-320",
        "-1",
        ".",
        "e",
        "#",
        "@",
        "`",
        '"',
        "'",
        "[",
        "]",
        "\n",
        "\t",
        "é",
        "{}",
        "٣",
    ],
    *[" ", " ", ""],
]


def assert_as_parsed(texts, view):
    """Whatever the shortcut answers, the parser accepts and answers alike."""
    with np.errstate(all="ignore"):
        found = shortcut_answers(texts, view, POPULATION)
        values = found.values if found else np.full(len(texts), np.nan)
    for text, value in zip(texts, values, strict=True):
        if not np.isnan(value):
            parsed = parsed_answers([parse_query(text)], view, POPULATION)[:, 0]
            assert parsed == pytest.approx([value, 0], rel=1e-8, abs=1e-12), text
    return values


@pytest.mark.parametrize("model", [MODEL, MODEL.given("x0 < 1 or x2 = red")])
def test_the_usual_forms_take_the_shortcut(model):
    assert not np.isnan(assert_as_parsed(PLAIN, model.view)).any()


@settings(max_examples=60)
@given(mixtures(), st.data())
def test_the_shortcut_equals_the_parser(model, data):
    drawn = data.draw(st.lists(events(model), min_size=2, max_size=4))
    texts = [f"P({event.text})" for event in drawn]
    assert_as_parsed([*texts, f"count({drawn[0].text} | {drawn[1].text})"], density(model).view)


@st.composite
def mistyped(draw):
    others = ["mean(x0 - 2 * x1 | x2 = red)", "quantile(x1, 0.3 | x0 = 1)", "P(3 * x1 - 1 > 0)"]
    text = draw(st.sampled_from(PLAIN + others))
    for _ in range(draw(st.integers(1, 2))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(PARTS)) + text[start + draw(st.integers(0, 3)) :]
    return text


@settings(max_examples=150)
@given(st.lists(mistyped() | st.text(max_size=9), min_size=1, max_size=5))
def test_any_text_gives_a_number_or_a_query_error(texts):
    assert_as_parsed(texts, MODEL.view)
    for text in texts:
        with suppress(tdl.QueryError):
            assert np.isfinite(MODEL.ask(text))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("P(x9 > 1)", "no column 'x9'"),
        ("P(x2 = rde)", "did you mean 'red'"),
        ("P(x2 > 1)", "is a category"),
        ("P(x0 = 'red')", "holds numbers"),
        ("mean(1e308 * x0 + 1e308 | x0 > 3)", "too large"),
        ("quantile(x0 + x1, 1e-9)", "too far in the tail"),
        (f"P({' and '.join(['x0 > x1'] * 5001)})", "at most 5,000 comparisons"),
        (3, "must be text"),
    ],
    ids=range(8),
)
def test_a_bad_query_names_its_cause(query, message):
    with pytest.raises(tdl.QueryError, match=message):
        MODEL.ask(query)


def test_an_empty_batch_has_no_answers():
    assert MODEL.ask([]).shape == (0,)


def test_a_list_of_thousands_is_exact():
    model, listed = density(mixture("integer", "plain")), range(-3000, 3000, 2)
    text = f"x0 in ({', '.join(map(str, listed))})"
    share, mean = model.answers([f"P({text})", f"mean(x0 | {text})"])
    masses = model.marginal("x0").pdf(np.array(listed, float))
    assert (share.method, mean.method) == ("exact", "exact")
    assert [share.value, mean.value] == pytest.approx(
        [masses.sum(), masses @ listed / masses.sum()]
    )
    assert (model.sample(500, seed=0, given=text)["x0"] % 2 == 0).all()


def test_an_or_over_two_hundred_columns_is_exact():
    model = density(mixture(*["plain"] * 200))
    names = [column.name for column in model.columns]
    (answer,) = model.answers(f"P({' or '.join(f'{name} > 8' for name in names)})")
    assert answer.method == "exact"
    assert answer.value == pytest.approx(1 - model.cdf(np.full(200, 8.0))[0])


def test_an_event_of_too_many_boxes_is_integrated_numerically(monkeypatch):
    monkeypatch.setattr("tdl.model.qmc._MOST_CELLS", 2**20)
    model = mixture(*["plain"] * 30)
    (answer,) = density(model).answers(
        f"P({' or '.join(f'x{n} > 4 and x{n + 15} > 2' for n in range(15))})"
    )
    rows = draw_rows(model)
    assert answer.method == "numerical"
    assert agree(answer.value, ((rows[:, :15] > 4) & (rows[:, 15:] > 2)).any(axis=1), answer.error)


def test_one_plain_query_loads_no_heavy_library(tmp_path):
    MODEL.save(tmp_path / "m.tdlm")
    program = (
        "import sys, tdl; tdl.load(sys.argv[1]).ask('P(x0 > 1 | x2 = red)');"
        "print(*{'lark', 'numba', 'pandas', 'pyarrow', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, tmp_path / "m.tdlm"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"


def test_a_value_as_the_table_wrote_it_is_on_a_grid_without_short_decimals():
    model, frame = exact_model(30, 0, [(Column("knots", step=1.15077989601386), 9)])
    counts = model.ask([f"count(knots {sign} 2.30156)" for sign in ("=", ">=", "+ 0 <")])
    steps = (frame.knots / 1.15).round()
    assert counts == pytest.approx([(steps == 2).sum(), (steps >= 2).sum(), (steps < 2).sum()])
