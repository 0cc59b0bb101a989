"""Says what is wrong with a text in its user's words, and gathers a spec's errors into one."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar

from tdl.errors import InputError, Span, SpecError, placed
from tdl.language.limits import MOST_ERRORS
from tdl.language.quoting import RESERVED
from tdl.language.tokens import Lexeme, Mistake

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Each phrase stands for a set of expected tokens, and takes them out of the list.
_PHRASES = (
    ("an event such as x > 1", {"not", "(", "+", "-", "NUMBER", "STRING", "WORD", "BACKTICKED"}),
    ("a value", {"[", "+", "-", "NUMBER", "STRING", "WORD", "BACKTICKED"}),
    (
        "a column, a number or text in quotes",
        {"(", "+", "-", "NUMBER", "STRING", "WORD", "BACKTICKED"},
    ),
    ("a category or a number", {"+", "-", "NUMBER", "STRING", "WORD", "BACKTICKED"}),
    ("a number or a date in quotes", {"+", "-", "NUMBER", "STRING"}),
    ("a comparison such as '<='", {"COMPARISON", "=", "not"}),
    ("", {"COMPARISON", "="}),
    ("", {"+", "-", "*", "/"}),
    ("", {"..", "WORD"}),
    ("a number", {"+", "-", "NUMBER"}),
    ("a number", {"NUMBER"}),
    ("a name", {"WORD", "BACKTICKED"}),
    ("a name", {"WORD"}),
    ("a path in quotes", {"STRING"}),
)
_STRAY_HINTS = {
    "&": "join events with 'and'",
    "!~": "write 'not' for the complement, and '!=' for unequal",
    ".": "a number never ends in a dot; write 1 or 1.0, and a range as 1..4",
    "%": "write a share as a number, such as 0.05",
    ";": "write one statement or query a line",
    "\\": "strings have no escapes, and a line continues only inside brackets",
    "\u201c\u201d\u2018\u2019\u201e": "use straight quotes",
    "\u2264\u2265\u2260": "write '<=', '>=' or '!='",
    "\u2212\u2013\u2014": "write a minus sign as '-'",
    "\0": "save the file as UTF-8",
}
_WORD_HINTS = {
    "maximize": "an objective is always minimized; for the likelihood, write minimize nll",
    "median": "the median of x is quantile(x, 0.5)",
    "|": "'|' comes once, before a query's condition; join events with 'and' or 'or'",
}
_SHAPES = {
    "touchstone": "touchstone ranges = boxes(columns=1..4)",
    "minimize": "minimize abs(ranges) + 0.002 * nll",
    "subject": "subject to ranges within 0.02",
}
_BACKTICKS = "a name with spaces or signs goes in backticks, as `unit price`"


class SpecErrors(SpecError):
    """Every error of a spec, in the order of its lines. The message and span are the first's."""

    def __init__(self, errors: Sequence[InputError]) -> None:
        sources = list(dict.fromkeys(error.span.source for error in errors if error.span))

        def place(error: InputError) -> tuple[int, ...]:
            span = error.span
            return (sources.index(span.source), span.line, span.column) if span else ()

        self.errors = tuple(SpecError(e.message, e.span, e.hint) for e in sorted(errors, key=place))
        super().__init__(self.errors[0].message, self.errors[0].span, self.errors[0].hint)

    def __str__(self) -> str:
        shown = [str(error) for error in self.errors[:MOST_ERRORS]]
        if len(self.errors) > MOST_ERRORS:
            shown.append(f"only the first {MOST_ERRORS} errors are shown")
        return "\n".join(shown)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.errors,)


class ErrorList:
    """Gathers input errors, so that one run reports them all. Too many end the run."""

    def __init__(self) -> None:
        self.found: list[InputError] = []

    def add(self, error: InputError) -> None:
        """Keep an error, or each of those that it stands for."""
        self.found += error.errors if isinstance(error, SpecErrors) else [error]
        if len(self.found) > MOST_ERRORS:
            raise SpecErrors(self.found)

    @contextmanager
    def caught(self, span: Span | None = None) -> Iterator[None]:
        """Keep an error of the block, at `span` if it has no place, and carry on after it."""
        try:
            with placed(span):
                yield
        except InputError as error:
            if len(self.found) > MOST_ERRORS:
                raise
            self.add(error)

    def raise_any(self) -> None:
        """Raise a lone error as it is, and several as one `SpecErrors`."""
        if len(self.found) > 1:
            raise SpecErrors(self.found)
        if self.found:
            raise self.found[0]


def check_each(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`work` on every item. If it refuses several, their errors are raised together."""
    outcomes, errors = [], ErrorList()
    for item in items:
        with errors.caught():
            outcomes.append(work(item))
    errors.raise_any()
    return outcomes


def brief(text: str) -> str:
    """A user's text, quoted and short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def unexpected(
    token: Lexeme, before: Sequence[Lexeme], expected: Collection[str], end: str
) -> Mistake:
    """The error for a token that cannot follow those `before` it.

    `expected` holds keywords and signs as written, and other tokens by type; `end` is what to
    call the end of the text.
    """
    if token.type == "STRAY":
        return _stray(token)
    remaining = set(expected)
    phrases = []
    for phrase, members in _PHRASES:
        if members <= remaining:
            remaining -= members
            phrases.append(phrase)
    phrases += [repr(each) for each in sorted(remaining - {"$END"}, key=_words_first)]
    *others, last = filter(None, [*phrases, end if "$END" in remaining else ""])
    listed = f"{', '.join(others)} or {last}" if others else last
    found = brief(str(token)) if token.strip() else end
    hint = _hint(token, before, expected)
    return Mistake(f"expected {listed}, but found {found}", token.span, hint)


def _words_first(literal: str) -> tuple[bool, str]:
    return not literal.isalpha(), literal.casefold()


def _stray(token: Lexeme) -> Mistake:
    if token in "\"'`":
        hint = f"close it with {token}; to write one inside, double it"
        return Mistake(f"this {token} is never closed", token.span, hint)
    hint = next((hint for marks, hint in _STRAY_HINTS.items() if token in marks), _BACKTICKS)
    return Mistake(f"unexpected character {brief(str(token))}", token.span, hint)


def _hint(token: Lexeme, before: Sequence[Lexeme], expected: Collection[str]) -> str | None:
    word = str(token)
    first, previous = (str(before[0]), before[-1].type) if before else ("", "")
    keywords = {each.casefold(): each for each in expected if each.islower() or each == "P"}
    near = get_close_matches(word.casefold()[:200], keywords, n=1)
    if word in _WORD_HINTS:
        return _WORD_HINTS[word]
    if token.type == "WORD" and word not in RESERVED and near:
        return f"did you mean {keywords[near[0]]!r}?"
    if word in RESERVED and "BACKTICKED" in expected:
        return f"{word!r} is reserved; a column of that name is written `{word}`"
    if token.type == "STRING" and "BACKTICKED" in expected:
        return _BACKTICKS
    if "quantile" in expected:
        return "a query looks like P(x > 1), count(x > 1), sum(x), mean(x) or quantile(x, 0.5)"
    if first in _SHAPES:
        return f"such a line looks like: {_SHAPES[first]}"
    if previous == "NUMBER" and token.type == "WORD" and "*" in expected:
        return "multiply with '*', as in 2 * x"
    if previous == "WORD" and token.type in ("WORD", "NUMBER"):
        return 'text with spaces goes in quotes, as "Very Good", and such a name in backticks'
    if word in ("/", "-", ":") and "(" in expected:
        return "a path, or other text with signs in it, goes in quotes"
    return None
