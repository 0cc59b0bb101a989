"""The syntax tree of events and queries. Names are not yet matched to any table."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeAlias, cast

from tdl.errors import Span

Operator: TypeAlias = Literal["<", "<=", ">", ">=", "=", "!="]
Value: TypeAlias = float | str | bool

NOT_LINEAR = "a column can be multiplied or divided only by a number"


class Numeral(float):
    """A number with its `text`, which tells the label 1.10 from 1.1 and keeps every digit."""

    text: str

    def __new__(cls, text: str) -> "Numeral":
        numeral = super().__new__(cls, text)
        numeral.text = text
        return numeral

    def __reduce__(self) -> tuple[type["Numeral"], tuple[str]]:
        return Numeral, (self.text,)


def exact(number: float) -> Fraction:
    """A number without the rounding of a float, if it was written as a whole one."""
    whole = isinstance(number, Numeral) and number.text.lstrip("+-").isdigit()
    return Fraction(int(cast(Numeral, number).text) if whole else number)


@dataclass(frozen=True)
class Name:
    """A column's name. Alone on one side of `=` or `!=`, it may instead be a bare category."""

    text: str
    span: Span


@dataclass(frozen=True)
class Linear:
    """The sum of coefficient * column over `terms`, plus `constant`.

    `quoted` terms hold text in place of a column: a date, or alone on a side, a category.
    What a sum, a mean or a quantile is of may also have `products` of several columns.
    """

    terms: tuple[tuple[float, Name], ...]
    constant: float
    span: Span
    quoted: tuple[tuple[float, Name], ...] = ()
    products: tuple[tuple[float, tuple[Name, ...]], ...] = ()

    @property
    def lone_name(self) -> Name | None:
        """The name, if this is nothing else."""
        return None if self.quoted else self._lone(self.terms)

    @property
    def lone_text(self) -> Name | None:
        """The quoted text, if this is nothing else."""
        return None if self.terms else self._lone(self.quoted)

    def _lone(self, terms: tuple[tuple[float, Name], ...]) -> Name | None:
        alone = len(terms) == 1 and not self.constant and not self.products
        return terms[0][1] if alone and terms[0][0] == 1 else None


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
    """`P` and `count` have an event as subject; the others have a linear form.

    A `count` has no condition, since `count(A | B)` is `count(A and B)`.
    """

    kind: Literal["P", "count", "sum", "mean", "quantile", "tail_mean"]
    subject: Event | Linear
    level: float | None
    condition: Event | None
    text: str
    span: Span
