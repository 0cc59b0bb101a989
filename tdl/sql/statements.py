"""Cutting a text into SQL statements, parsing one, and placing what is wrong with it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sqlglot import Dialect, ParseError, TokenError

from tdl.errors import QueryError, Span
from tdl.language.limits import MOST_CHARACTERS

# A node of sqlglot's tree, whose children are held in a dictionary of any type.
Node = Any

DIALECT = Dialect.get_or_raise("duckdb")
_COMMENT = r"--[^\n]*+|/\*.*?(?:\*/|\Z)"
# Quotes end with their line here, so that one stray quote in a log spoils only one statement.
_MARKS = re.compile(rf"""'[^'\n]*+'|"[^"\n]*+"|{_COMMENT}|(;)""", re.S)
_BLANK = re.compile(rf"(?:\s++|{_COMMENT})*+", re.S)
_LINE_STARTS = re.compile(r"(?im)^(?=(?:select|with|insert|update|delete|create|set|show)\s)")
_FIRST_WORD = re.compile(r"\w+|.", re.S)


class Refusal(Exception):
    """What is wrong at a node. The statement gives it a place."""

    def __init__(self, message: str, node: Node, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.node, self.hint = message, node, hint


@dataclass(frozen=True, eq=False)
class Statement:
    """The part of a `document` from `start` up to `end`.

    Example:
        >>> [own.text for own in split("select 1; -- two\\nselect ';';", "<sql>")]
        ['select 1', "select ';'"]
    """

    document: str
    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document[self.start : self.end]

    def span(self, offset: int = 0, length: int = 1) -> Span:
        """The place of some characters of the statement."""
        document, at = self.document, min(self.start + offset, len(self.document))
        first, last = document.rfind("\n", 0, at) + 1, document.find("\n", at)
        line = document[first : len(document) if last < 0 else last]
        return Span(self.source, document.count("\n", 0, at) + 1, at - first + 1, length, line)

    def parse(self) -> Node:
        """Its tree. Call this, and read the tree, within `placing`."""
        if len(text := self.text) > MOST_CHARACTERS:
            raise QueryError(f"a statement may have at most {MOST_CHARACTERS:,} characters")
        word = _FIRST_WORD.findall(text[:40])[0]
        if word.upper() not in ("SELECT", "FROM", "("):
            message = f"{word.upper()} is not supported: a model answers one plain SELECT"
            raise QueryError(message, self.span(0, len(word)))
        try:
            trees = [tree for tree in DIALECT.parse(text) if tree]
        except TokenError:
            raise QueryError("this SQL has a quote or a comment that is never closed") from None
        except ParseError as error:
            raise self._syntax_error(error) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            # sqlglot builds some functions without checking their arguments.
            raise QueryError("this SQL cannot be parsed") from None
        if len(trees) != 1:
            raise QueryError("this SQL cannot be parsed")
        return trees[0]

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Turns whatever is refused into an error with a place."""
        try:
            yield
        except Refusal as refusal:
            raise QueryError(refusal.message, self._place(refusal.node), refusal.hint) from None
        except RecursionError:
            raise QueryError("this statement is nested too deeply", self.span()) from None
        except QueryError as error:
            error.span = error.span or self.span()
            raise

    def _place(self, node: Node) -> Span:
        """Only names, literals and calls know their places, so the nearest of those serve."""
        while node is not None:
            if marks := [own.meta for own in node.walk() if own.meta.get("start") is not None]:
                start = min(mark["start"] for mark in marks)
                return self.span(start, max(mark["end"] for mark in marks) + 1 - start)
            node = node.parent
        return self.span()

    def _syntax_error(self, error: ParseError) -> QueryError:
        found = error.errors[0] if error.errors else {}
        word, lines = found.get("highlight") or "", self.text.split("\n")
        before = sum(len(line) + 1 for line in lines[: (found.get("line") or 1) - 1])
        span = self.span(max(before + (found.get("col") or 0) - len(word), 0), len(word))
        hint = 'a name with spaces or signs goes in "double quotes"' if word == "`" else None
        return QueryError(f"this SQL cannot be parsed at {word[:40]!r}", span, hint)


def split(document: str, source: str, by_lines: bool = False) -> list[Statement]:
    """The statements between semicolons. With none, `by_lines` starts one at each line's SELECT."""
    cuts = [mark.span() for mark in _MARKS.finditer(document) if mark[1]]
    if by_lines and not cuts:
        cuts = [mark.span() for mark in _LINE_STARTS.finditer(document)]
    found = []
    for (_, start), (end, _) in pairwise([(0, 0), *cuts, (len(document), 0)]):
        blank = _BLANK.match(document, start, end)
        if blank and blank.end() < end:
            found.append(Statement(document, source, blank.end(), end))
    return found
