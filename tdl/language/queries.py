"""The syntax tree of events and queries. Names are not yet matched to any table."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from tdl.errors import Span

Operator: TypeAlias = Literal["<", "<=", ">", ">=", "=", "!="]
Value: TypeAlias = float | str | bool


@dataclass(frozen=True)
class Name:
    """A column's name. Alone on one side of `=` or `!=`, it may instead be a bare category."""

    text: str
    span: Span


@dataclass(frozen=True)
class Linear:
    """The sum of coefficient * column over `terms`, plus `constant`."""

    terms: tuple[tuple[float, Name], ...]
    constant: float
    span: Span


@dataclass(frozen=True)
class Comparison:
    """`left operator right`. `x between a and b` parses as two of these under `And`."""

    left: Linear
    operator: Operator
    right: Linear
    span: Span


@dataclass(frozen=True)
class Among:
    """`column in (...)` or `not in`; also `=` and `!=` against a quoted string or a boolean."""

    column: Name
    values: tuple[Value, ...]
    negated: bool
    span: Span


@dataclass(frozen=True)
class IsMissing:
    """`column is missing`; `is not missing` parses as `Not` of it."""

    column: Name


@dataclass(frozen=True)
class Not:
    event: "Event"


@dataclass(frozen=True)
class And:
    events: tuple["Event", ...]


@dataclass(frozen=True)
class Or:
    events: tuple["Event", ...]


Event: TypeAlias = Comparison | Among | IsMissing | Not | And | Or


@dataclass(frozen=True)
class Query:
    """`P` and `count` have an event as subject; `mean` and `quantile` have a linear form."""

    kind: Literal["P", "count", "mean", "quantile"]
    subject: Event | Linear
    level: float | None
    condition: Event | None
    text: str
    span: Span
