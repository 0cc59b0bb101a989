"""Which names may be written bare, and how any name or value is written to parse back."""

import re

from tdl.options import write_value

RESERVED = frozenset({"and", "or", "not", "in", "is", "between"})
BOOLEANS = {"true": True, "false": False}

# Python's \w leaves out combining marks, without which Hindi, Thai or a decomposed é cannot be
# spelled. These blocks hold the marks of the living scripts, and the two joiners.
_MARKS = r"\u0300-\u036f\u0483-\u0489\u0591-\u109f\u1780-\u18af\u200c\u200d\u3099\u309a"
WORD = rf"[^\W\d][\w.{_MARKS}]*"


def quote_name(name: str) -> str:
    """A column's name, in backticks where it needs them. A backtick inside is doubled."""
    if re.fullmatch(WORD, name) and name not in RESERVED and name not in BOOLEANS:
        return name
    return "`" + name.replace("`", "``") + "`"


def quote_value(value: str | float | bool) -> str:
    """A category or a finite number. Text is always quoted, so it is never taken for a column."""
    return write_value(value)


def unquote(written: str) -> str:
    """The text between a pair of quotes or backticks."""
    mark = written[0]
    return written[1:-1].replace(mark * 2, mark)
