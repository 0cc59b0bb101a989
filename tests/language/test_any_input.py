"""Any text gives a result or a tdl error, and anything that is quoted parses back."""

from hypothesis import example, given
from hypothesis import strategies as st

from language.vocabulary import check
from tdl.errors import QueryError, SpecError
from tdl.language.parser import parse_event, parse_query
from tdl.language.queries import Query
from tdl.language.quoting import quote_name, quote_value
from tdl.language.spec import Spec

PIECES = [
    *"()[],=<>|+-*/:.#\"'`\n\r\0",
    *["and", "or", "not", "in", "is", "missing", "between", "true", "tune", "within", "KB"],
    *["x", "t", "nll", "abs", "size", "over", "..", "!=", "0", "2", "0.5", "1e308", '"a"', "`b`"],
]
QUERIES = [
    'P ( x between 0 and 2 or not t in ( "a" , 2 ) | x is not missing )',
    "quantile ( ( x - t ) / 2 , 0.5 | 0 < 2 * x < 2 )",
]
SPECS = [
    'data table ( "a" , x ) \n column x , t : category ( [ 2 , true ] )',
    "touchstone t = boxes ( 2 , 1 .. 2 , over = [ [ x ] ] ) \n subject to t within tune ( 2 )",
    "model mixture ( tune ( 2 , auto ) , size = 2 KB ) \n minimize 2 * nll + nll",
    "population 2 \n seed 2 \n known count ( x > 2 ) = 2 within 0.5",
]


@st.composite
def mutations(draw, texts):
    """A good text with a few pieces put in, taken out or replaced."""
    words = draw(st.sampled_from(texts)).split(" ")
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(words)))
        end = start + draw(st.integers(0, 1))
        words[start:end] = draw(st.lists(st.sampled_from(PIECES), max_size=2))
    return " ".join(words)


@given(st.text() | mutations(SPECS))
@example('data "a\0"')
@example('data "~\ud800"')
@example("column `a\nb` c")
def test_any_spec(text):
    try:
        assert isinstance(check(text), Spec)
    except SpecError as error:
        assert all(each.span for each in error.errors)
        assert str(error).startswith("s.tdl:")


@given(st.text() | mutations(QUERIES))
def test_any_query(text):
    try:
        assert isinstance(parse_query(text), Query)
    except QueryError as error:
        assert str(error).startswith("<query>:")


AWKWARD = st.text() | st.text("\"'`a1 .#\r\n") | st.sampled_from(["in", "true", "P", "1e3"])


@given(AWKWARD, AWKWARD | st.booleans() | st.floats(allow_nan=False, allow_infinity=False))
def test_quoted_names_and_values_parse_back(name, value):
    event = parse_event(f"{quote_name(name)} in ({quote_value(value)})")
    assert (event.column.text, event.values) == (name, (value,))
