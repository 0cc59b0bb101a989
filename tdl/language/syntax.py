"""The syntax tree of a spec as it was written, before any name or option is checked."""

from dataclasses import dataclass
from typing import TypeAlias

from tdl.errors import Span
from tdl.language.queries import Name, Query


@dataclass(frozen=True)
class Number:
    value: int | float
    text: str
    span: Span


@dataclass(frozen=True)
class Text:
    """A bare word, a string or a name in backticks."""

    text: str
    bare: bool
    span: Span


@dataclass(frozen=True)
class Size:
    """`8 KB`."""

    number: Number
    unit: Name
    span: Span


@dataclass(frozen=True)
class Interval:
    """`1..4`."""

    first: Number
    last: Number
    span: Span


@dataclass(frozen=True)
class Items:
    """`[a, b]`."""

    items: tuple["Written", ...]
    span: Span


@dataclass(frozen=True)
class Argument:
    option: Name | None
    value: "Written"


@dataclass(frozen=True)
class Form:
    """`name(value, option=value)`. `bare` says that the parentheses were left out."""

    name: Name
    arguments: tuple[Argument, ...]
    bare: bool
    span: Span


Written: TypeAlias = Number | Text | Size | Interval | Items | Form


@dataclass(frozen=True)
class Statement:
    """One line of a spec, known by the word that starts it."""

    keyword: Name


@dataclass(frozen=True)
class Unreadable(Statement):
    """A line with a syntax error. What it set out to declare is kept, to spare further errors."""

    name: Name | None


@dataclass(frozen=True)
class DataStatement(Statement):
    source: Text | Form


@dataclass(frozen=True)
class ColumnStatement(Statement):
    names: tuple[Name, ...]
    type: Form | None


@dataclass(frozen=True)
class TouchstoneStatement(Statement):
    name: Name
    form: Form


@dataclass(frozen=True)
class ModelStatement(Statement):
    form: Form


@dataclass(frozen=True)
class MinimizeStatement(Statement):
    """Each term is its coefficient, if one is written, and its form."""

    terms: tuple[tuple[Written | None, Form], ...]


@dataclass(frozen=True)
class WithinStatement(Statement):
    name: Name
    epsilon: Written


@dataclass(frozen=True)
class FactStatement(Statement):
    query: Query
    value: Number | Text
    epsilon: Written | None


@dataclass(frozen=True)
class FactFileStatement(Statement):
    source: Text | Form


@dataclass(frozen=True)
class CapsStatement(Statement):
    """`weights between A and B`."""

    least: Number
    most: Number


@dataclass(frozen=True)
class SettingStatement(Statement):
    """`population N` or `seed N`."""

    value: Number
