"""Text to tokens that know their place."""

import math
import re
from collections.abc import Iterator
from functools import cache

from lark import Token

from tdl.errors import InputError, Span
from tdl.language.limits import MOST_NUMBER_LENGTH
from tdl.language.quoting import WORD

OPENING = ("(", "[")
CLOSING = (")", "]")

_LINE_END = re.compile(r"\r\n?|\n")


class Mistake(InputError):
    """Something wrong in a text that may be a spec or a query; the caller knows which."""


class Lexeme(Token):
    """A token with its span, and its offset in the whole text that it came from."""

    __slots__ = ("document", "offset", "span")
    document: str
    offset: int
    span: Span


@cache
def _pattern(one_line_strings: bool) -> re.Pattern[str]:
    stop = r"\r\n" if one_line_strings else ""
    kinds = {
        "NEWLINE": r"[\r\n]+",
        "SPACE": r"[^\S\r\n]+|#[^\r\n]*",
        "NUMBER": r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?",
        "WORD": WORD,
        "STRING": rf"""(?:"[^"{stop}]*")+|(?:'[^'{stop}]*')+""",
        "BACKTICKED": r"(?:`[^`]*`)+",
        "COMPARISON": r"[<>!=]=|<>|[<>]",
        "SYMBOL": r"\.\.|[-+*/=,:|()\[\]]",
        "STRAY": r".",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()))


def scan(text: str, source: str, line: int = 1, one_line_strings: bool = False) -> Iterator[Lexeme]:
    """Every token, then an empty one of type `$END`. A character that fits none is a `STRAY`.

    With `one_line_strings`, a forgotten quote spoils only its own line.
    """
    text = text.removeprefix("\ufeff")
    lines = _LINE_END.split(text)
    row = line_start = 0
    after_last = (0, 1)

    def lexeme(kind: str, written: str, offset: int, row: int, column: int) -> Lexeme:
        token = Lexeme(kind, written)
        token.document, token.offset = text, offset
        token.span = Span(source, line + row, column, len(written), lines[row])
        return token

    for match in _pattern(one_line_strings).finditer(text):
        kind = str(match.lastgroup)
        if kind == "SPACE":
            continue
        start, end = match.span()
        yield lexeme(kind, match[0], start, row, start - line_start + 1)
        if kind in ("NEWLINE", "STRING", "BACKTICKED"):
            for line_end in _LINE_END.finditer(text, start, end):
                row, line_start = row + 1, line_end.end()
        if kind != "NEWLINE":
            after_last = (row, end - line_start + 1)
    yield lexeme("$END", "", len(text), *after_last)


def cover(first: Span, last: Span) -> Span:
    """From the start of one span to the end of another, or of the line if they are on two."""
    end = last.column + last.length if last.line == first.line else len(first.text) + 1
    return Span(first.source, first.line, first.column, end - first.column, first.text)


def number_of(token: Lexeme) -> int | float:
    """A finite number, which is an int if it is written in digits alone."""
    if len(token) > MOST_NUMBER_LENGTH:
        raise Mistake(f"a number may have at most {MOST_NUMBER_LENGTH} characters", token.span)
    value = int(token) if token.isdigit() else float(token)
    if math.isinf(value):
        raise Mistake(f"{token} is too large for a number", token.span, "the largest is 1.79e308")
    return value
