"""Cuts a spec into statements and parses each alone, so that one error hides no other."""

from collections.abc import Iterable, Iterator

from tdl.errors import SpecError
from tdl.language.diagnostics import ErrorList
from tdl.language.parser import check_length, parse_tokens
from tdl.language.queries import Name
from tdl.language.spec_builder import SpecBuilder
from tdl.language.syntax import Statement, Unreadable
from tdl.language.tokens import CLOSING, OPENING, Lexeme, scan


def parse_statements(text: str, source: str, errors: ErrorList) -> list[Statement]:
    """Each statement of a spec. One that is `Unreadable` adds its syntax error to `errors`."""
    check_length(text, source, SpecError)
    statements: list[Statement] = []
    for tokens in _split(scan(text, source, one_line_strings=True)):
        try:
            statements.append(parse_tokens(tokens, "statement", SpecBuilder, SpecError))
        except SpecError as error:
            errors.add(error)
            statements.append(_unreadable(*tokens[:2]))
    return statements


def _unreadable(first: Lexeme, second: Lexeme) -> Unreadable:
    named = second.type in ("WORD", "BACKTICKED")
    return Unreadable(Name(str(first), first.span), SpecBuilder().name(second) if named else None)


def _split(tokens: Iterable[Lexeme]) -> Iterator[list[Lexeme]]:
    """The tokens of each statement, ending in `$END`.

    A line continues inside brackets. A bracket that is never closed would swallow the rest of
    the spec, so after one, a line that is not indented starts a statement again.
    """
    tokens = list(tokens)
    unclosed = _unclosed(tokens)
    statement: list[Lexeme] = []
    depth, dangling = 0, False
    for index, token in enumerate(tokens):
        if token.type not in ("NEWLINE", "$END"):
            statement.append(token)
            if index in unclosed:
                dangling = True
            else:
                depth = max(0, depth + (token in OPENING) - (token in CLOSING))
        elif token.type == "$END" or not (depth or (dangling and _indented(tokens[index + 1]))):
            if statement:
                token.type = "$END"
                yield [*statement, token]
            statement, dangling = [], False


def _unclosed(tokens: list[Lexeme]) -> set[int]:
    """The positions of the opening brackets that nothing closes."""
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token in OPENING:
            opened.append(index)
        elif token in CLOSING and opened:
            opened.pop()
    return set(opened)


def _indented(token: Lexeme) -> bool:
    return token.span.column > 1
