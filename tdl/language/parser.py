"""Runs the grammar over tokens, and parses events and queries."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, cast

from lark import Lark, UnexpectedToken

from tdl.errors import InputError, QueryError
from tdl.language.diagnostics import unexpected
from tdl.language.limits import MOST_CHARACTERS, MOST_DEPTH
from tdl.language.queries import Event, Linear, Query
from tdl.language.query_builder import QueryBuilder
from tdl.language.quoting import RESERVED
from tdl.language.tokens import CLOSING, OPENING, Lexeme, Mistake, scan

_ANY_CASE = RESERVED | {"missing", "null"}


def parse_query(text: str, source: str = "<query>", line: int = 1) -> Query:
    """Such as `P(x > 1 | y = "a")`. `source` and `line` say where the text came from."""
    return cast(Query, parse_text(text, "query", source, line))


def parse_event(text: str, source: str = "<event>", line: int = 1) -> Event:
    """Such as `x > 1 and y = "a"`."""
    return cast(Event, parse_text(text, "event", source, line))


def parse_linear(text: str, source: str = "<expression>", line: int = 1) -> Linear:
    """Such as `0.6 * dax - 0.4 * ftse`."""
    return cast(Linear, parse_text(text, "linear", source, line))


def parse_text(
    text: str,
    rule: str,
    source: str,
    line: int = 1,
    builder: type[QueryBuilder] = QueryBuilder,
    error: type[InputError] = QueryError,
) -> Any:
    """What `builder` makes of a text that is one `rule`, on however many lines."""
    check_length(text, source, error)
    tokens = (token for token in scan(text, source, line) if token.type != "NEWLINE")
    return parse_tokens(tokens, rule, builder, error)


def check_length(text: str, source: str, error: type[InputError]) -> None:
    if len(text) > MOST_CHARACTERS:
        raise error(f"{source} is longer than the limit of {MOST_CHARACTERS:,} characters")


def parse_tokens(
    tokens: Iterable[Lexeme], rule: str, builder: type[QueryBuilder], error: type[InputError]
) -> Any:
    """What `builder` makes of tokens that are one `rule` and then `$END`."""
    try:
        return _feed(tokens, rule, builder)
    except Mistake as mistake:
        # Dask pickles an error's whole chain, and lark's error holds a parser, which cannot be.
        mistake.__context__ = None
        raise error(mistake.message, mistake.span, mistake.hint) from None


@cache
def _parser(rule: str, builder: type[QueryBuilder]) -> tuple[Lark, dict[str, str]]:
    """The tables for one start rule, and the terminal's name for each keyword and sign."""
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    parser = Lark(grammar, start=rule, parser="lalr", lexer="basic", transformer=builder())
    return parser, {terminal.pattern.value: terminal.name for terminal in parser.terminals}


def _means_keyword(token: Lexeme, following: Lexeme | None, expected: Collection[str]) -> bool:
    """Whether a word of an event, in capitals as SQL has it, cannot be a name or a label here."""
    if token.lower() not in _ANY_CASE or token.upper() not in expected or following is None:
        return False
    opens = following == "(" or following.type in ("WORD", "BACKTICKED", "NUMBER")
    return "WORD" not in expected or (opens and following.lower() not in RESERVED)


def _feed(tokens: Iterable[Lexeme], rule: str, builder: type[QueryBuilder]) -> Any:
    parser, terminals = _parser(rule, builder)
    state: Any = parser.parse_interactive("")
    before: list[Lexeme] = []
    result, depth = None, 0
    for token, following in pairwise(chain(tokens, [None])):
        assert token is not None
        written = token.value
        depth += (written in OPENING) - (written in CLOSING)
        if depth > MOST_DEPTH:
            raise Mistake(f"brackets may nest at most {MOST_DEPTH} deep", token.span)
        if _means_keyword(token, following, state.choices()):
            written = written.lower()
        if written in RESERVED or terminals.get(written) in state.choices():
            token.type = terminals.get(written, "RESERVED")
        try:
            result = state.feed_token(token)
        except UnexpectedToken:
            literals = {name: literal for literal, name in terminals.items()}
            expected = {literals.get(name, name) for name in state.accepts()}
            end = "the end of the line" if rule == "statement" else "the end"
            raise unexpected(token, before, expected, end) from None
        before.append(token)
    return result
