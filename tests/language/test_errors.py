"""Each bad text gives exactly the error that is kept beside it.

In bad_specs.txt and bad_queries.txt, `---` parts a text from its error and `===` parts cases.
"""

import pickle
from pathlib import Path

import pytest

from language.vocabulary import check
from tdl.errors import QueryError, SpecError
from tdl.language import limits
from tdl.language.parser import parse_event, parse_query


def cases(name):
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    pairs = (case.split("\n---\n") for case in text.removesuffix("\n").split("\n===\n"))
    return [pytest.param(bad, error, id=bad) for bad, error in pairs]


@pytest.mark.parametrize(("text", "expected"), cases("bad_specs.txt"))
def test_bad_spec(text, expected):
    with pytest.raises(SpecError) as caught:
        check(text)
    assert str(caught.value) == expected


@pytest.mark.parametrize(("text", "expected"), cases("bad_queries.txt"))
def test_bad_query(text, expected):
    with pytest.raises(QueryError) as caught:
        parse_query(text)
    assert str(caught.value) == expected


def test_errors_are_listed_in_line_order_and_pickle():
    with pytest.raises(SpecError) as caught:
        check("seed -1\nmodel (\npopulation 0")
    assert [error.span.line for error in caught.value.errors] == [1, 2, 3]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_event_from_a_file_is_placed_in_it():
    with pytest.raises(QueryError, match=r"^events\.txt:7:4: "):
        parse_event("x >", "events.txt", 7)


TEN = "tune(0, 1, 2, 3, 4, 5, 6, 7, 8, 9) * nll"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (limits.MOST_CHARACTERS + 1), "limit of 1,000,000 characters"),
        ("model mixture(" + "[" * 5000, "nest at most 50 deep"),
        ("known P(" + "(" * 5000, "nest at most 50 deep"),
        ("seed " + "0" * 5000, "at most 100 characters"),
        ("minimize " + " + ".join([TEN] * 4), "more than 1,000 candidates"),
        ("?\n" * 1000, "only the first 50 errors"),
        ("model mixture(" + "a=1," * 1000 + ")", "only the first 50 errors"),
    ],
    ids=["size", "lists", "events", "digits", "grid", "syntax errors", "option errors"],
)
def test_limits(text, message):
    with pytest.raises(SpecError, match=message) as caught:
        check(text)
    assert len(caught.value.errors) <= limits.MOST_ERRORS + 1
