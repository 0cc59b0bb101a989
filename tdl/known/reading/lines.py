"""What a file of facts says, before its queries are parsed."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# Columns with these names are for people, and say nothing about the facts.
REMARKS = re.compile(r"(?i:notes?|comments?|source)")


class Line(NamedTuple):
    """One fact and its place. A `value` is a number, or a date as text."""

    source: str
    number: int
    query: str
    value: float | str
    within: float | None = None
    rounding: float = 0.0


class Listing(NamedTuple):
    """A file's facts, and the population if they count all of it."""

    lines: Sequence[Line]
    total: float | None = None
