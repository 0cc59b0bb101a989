"""Every failure that tdl reports, with its place and the exit status it maps to."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

EXCERPT_WIDTH = 100


@dataclass(frozen=True)
class Span:
    """A place in a text. `line` and `column` count from 1; `text` is that whole line."""

    source: str
    line: int
    column: int
    length: int
    text: str

    def __str__(self) -> str:
        return f"{self.source}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, cut to fit a terminal, with carets under the place."""
        start = max(0, self.column - 1 - EXCERPT_WIDTH // 2)
        shown = self.text.replace("\t", " ")[start : start + EXCERPT_WIDTH]
        offset = self.column - 1 - start
        carets = "^" * max(1, min(self.length, len(shown) - offset))
        return f"  {shown}\n  {' ' * offset}{carets}"


class TdlError(Exception):
    """A failure with a cause, and where they are known a place and a way out."""

    exit_status = 1

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        lines = (
            [f"{self.span}: {self.message}", self.span.excerpt()] if self.span else [self.message]
        )
        return "\n".join([*lines, f"  hint: {self.hint}"] if self.hint else lines)


class InputError(TdlError, ValueError):
    """Something that the user supplied is wrong."""

    exit_status = 2


class SpecError(InputError):
    """A spec cannot be parsed, or asks for something that cannot work."""


class DataError(InputError):
    """A table cannot be read or modelled."""


class QueryError(InputError):
    """A query cannot be parsed or has no answer."""


class ModelFileError(InputError):
    """A model file is damaged, foreign or from a newer release."""


class InfeasibleError(TdlError):
    """No density of the family meets the constraints."""

    exit_status = 3


class SolverError(TdlError):
    """A backend cannot run, or gave no answer that passed verification."""


class PluginError(TdlError):
    """A plugin failed to load or broke its contract."""


class TdlWarning(UserWarning):
    """A note on a result that is still valid."""


@contextmanager
def placed(span: Span | None) -> Iterator[None]:
    """Give this place to any input error of the block that has none of its own."""
    try:
        yield
    except InputError as error:
        error.span = error.span or span
        raise


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """A hint that names the nearest choice, or else lists the first few."""
    names = list(choices)
    folded = {name.casefold(): name for name in names}
    if near := get_close_matches(word.casefold()[:200], folded, n=1):
        return f"did you mean {folded[near[0]]!r}?"
    if not names:
        return None
    return "choose from " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
