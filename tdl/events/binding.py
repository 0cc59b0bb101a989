"""Matching a parsed event to a table's columns."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from operator import ge, gt, le, lt

import numpy as np

from tdl.arrays import Floats
from tdl.errors import QueryError, Span, suggest
from tdl.events import formulas
from tdl.events.formulas import Below, Formula, Gap, InRange, InSet
from tdl.events.polynomials import Monomial, Polynomial
from tdl.language import queries
from tdl.language.queries import (
    Among,
    And,
    Comparison,
    Event,
    IsMissing,
    Linear,
    Name,
    Not,
    Numeral,
    Or,
    exact,
)
from tdl.language.quoting import quote_name
from tdl.schema.columns import STEP_TOLERANCE, Column
from tdl.schema.labels import meaning, spell, tidy
from tdl.schema.names import find_name, matching_names

FLIPPED: dict[str, queries.Operator] = {
    "<": ">",
    "<=": ">=",
    ">": "<",
    ">=": "<=",
    "=": "=",
    "!=": "!=",
}
_ORDERS = {"<": lt, "<=": le, ">": gt, ">=": ge}
# Decimal numbers that should be equal differ by a few units in the last place.
_ROUNDING = 2e-15
_LARGEST = 1e300
MOST_TESTS = 5000


@dataclass(frozen=True)
class LinearForm:
    """coefficients . x + constant, over the columns at `positions`.

    If its value is a date or a time, `dated` is a column that can parse and format it.
    """

    positions: tuple[int, ...]
    coefficients: tuple[float, ...]
    constant: float
    dated: Column | None = None

    @property
    def monomials(self) -> dict[Monomial, float]:
        """The same as a polynomial's."""
        pairs = zip(self.positions, self.coefficients, strict=True)
        terms: dict[Monomial, float] = {(position,): c for position, c in pairs}
        return {**terms, (): self.constant} if self.constant else terms

    def present(self, columns: Sequence[Column]) -> Formula:
        """The event that none of its columns is missing."""
        return formulas.every(*(InRange(p) for p in self.positions if columns[p].gaps))

    def evaluate(self, values: Floats) -> Floats:
        """Shape (rows,), at (rows, columns) values."""
        total = np.zeros(len(values))
        for position, coefficient in zip(self.positions, self.coefficients, strict=True):
            total += coefficient * values[:, position]
        return total + self.constant


def range_ends(column: Column, operator: str, values: Floats) -> tuple[Floats, Floats]:
    """The closed ranges `x operator value`, exactly, for every operator but `!=`."""
    under = over = values
    if column.step:
        # Kept within a number of steps that cannot overflow.
        reach = 1e200 * column.step
        values = np.minimum(np.maximum(values, column.origin - reach), column.origin + reach)
        nearest = np.rint((values - column.origin) / column.step)
        point = column.grid(nearest)
        slack = _ROUNDING * (np.abs(point) + abs(column.origin)) + 1e-11 * column.step
        slack += STEP_TOLERANCE * column.step * column.estimated
        beyond = np.where(np.abs(values - point) <= slack, 0, np.sign(values - point))
        # Halfway past the last grid point that is under the value, and that is not over it.
        under, over = column.cut(nearest - (beyond <= 0)), column.cut(nearest - (beyond < 0))
    endless = np.full(len(values), math.inf)
    if operator == "<":
        return -endless, np.nextafter(under, -math.inf)
    if operator == ">":
        return np.nextafter(over, math.inf), endless
    return -endless if operator == "<=" else under, endless if operator == ">=" else over


class Binder:
    """Binds names to `columns`, of which only the positions `shown` may be named.

    Example:
        >>> from tdl.language.parser import parse_event
        >>> Binder([Column("n", "integer", step=1)]).event(parse_event("n <= 3"))
        InRange(position=0, low=-inf, high=3.5)
    """

    def __init__(self, columns: Sequence[Column], shown: Sequence[int] | None = None) -> None:
        self.columns = columns
        positions = range(len(columns)) if shown is None else shown
        self.positions = {columns[position].name: position for position in positions}
        self._names = list(self.positions)

    def find(self, name: str) -> int | None:
        """A column by its name, in any letter case if that is unambiguous."""
        if name in self.positions:
            return self.positions[name]
        alike = matching_names(name, self._names)
        return self.positions[self._names[alike[0]]] if len(alike) == 1 else None

    def position(self, name: str, span: Span | None = None) -> int:
        """`find`, with an error if there is no such column."""
        if name not in self.positions:
            name = self._names[find_name(name, self._names, "the model", span, QueryError)]
        return self.positions[name]

    def event(self, event: Event) -> Formula:
        """The event as a formula over the columns' positions."""
        if _comparisons(event) > MOST_TESTS:
            hint = "an `in` list counts as one, however long it is"
            raise QueryError(f"an event may have at most {MOST_TESTS:,} comparisons", hint=hint)
        return self._event(event)

    def _event(self, event: Event) -> Formula:
        match event:
            case Not(inner):
                return formulas.complement(self._event(inner))
            case And(parts):
                return formulas.every(*map(self._event, parts))
            case Or(parts):
                return formulas.merged(*map(self._event, parts))
            case IsMissing(name):
                return Gap(self.position(name.text, name.span))
            case Among(name, values, negated, span):
                return self._among(self.position(name.text, name.span), values, negated, span)
        return self._comparison(event)

    def form(self, linear: Linear, minus: Linear | None = None) -> LinearForm:
        """A linear expression or, for a comparison, the difference of its two sides."""
        if linear.products:
            raise QueryError(queries.NOT_LINEAR, linear.span)
        sides = [(1, linear), *([(-1, minus)] if minus else [])]
        sums: dict[int, float] = {}
        for coefficient, name in ((s * c, name) for s, side in sides for c, name in side.terms):
            position = self.position(name.text, name.span)
            if not self.columns[position].numeric:
                hint = "compare a category with =, != or in"
                raise QueryError(f"{name.text!r} is a category, not a number", name.span, hint)
            sums[position] = sums.get(position, 0.0) + coefficient
        positions = tuple(sorted(sums))
        terms = [(sums[position], self.columns[position]) for position in positions]
        constant = linear.constant - (minus.constant if minus else 0.0)
        if any(column.offset for _, column in terms):
            written = sum(sign * exact(side.constant) for sign, side in sides)
            constant = _bounded(written + sum(exact(c) * column.offset for c, column in terms))
        quoted = [(sign * c, text) for sign, side in sides for c, text in side.quoted]
        days, dated = _calendar(terms, quoted, (minus or linear).span, compared=minus is not None)
        return LinearForm(positions, tuple(c for c, _ in terms), constant + days, dated)

    def polynomial(self, linear: Linear) -> LinearForm | Polynomial:
        """What a sum, a mean or a quantile is of, in which columns may be multiplied."""
        form = self.form(replace(linear, products=()))
        if not linear.products:
            return form
        if form.dated:
            raise _not_a_date(form.dated, linear.span)
        total = Polynomial(form.monomials)
        for coefficient, names in linear.products:
            product = Polynomial.number(coefficient)
            for name in names:
                factor = self.form(Linear(((1.0, name),), 0.0, name.span))
                if factor.dated:
                    raise _not_a_date(factor.dated, name.span)
                product *= Polynomial(factor.monomials)
            total += product
        return total

    def compare(self, form: LinearForm, operator: queries.Operator, value: float = 0.0) -> Formula:
        """The event `form operator value`, which is false where a column is missing."""
        if operator == "!=":
            return formulas.some(self.compare(form, "<", value), self.compare(form, ">", value))
        pairs = list(zip(form.positions, form.coefficients, strict=True))
        idle = [InRange(p) for p, c in pairs if c == 0 and self.columns[p].gaps]
        pairs = [(position, coefficient) for position, coefficient in pairs if coefficient != 0]
        limit = min(max(value - form.constant, -_LARGEST), _LARGEST)
        if not pairs:
            met = "=" in operator if limit == 0 else ("<" if limit > 0 else ">") in operator
            return formulas.every(*idle) if met else formulas.NEVER
        if len(pairs) == 1:
            ((position, coefficient),) = pairs
            operator = operator if coefficient > 0 else FLIPPED[operator]
            limits = np.array([min(max(limit / coefficient, -_LARGEST), _LARGEST)])
            low, high = (float(x[0]) for x in range_ends(self.columns[position], operator, limits))
            return formulas.every(InRange(position, low, high), *idle)
        positions, coefficients = zip(*pairs, strict=True)
        # Sums of steps or atoms can land on the limit, and rounding must not decide their side.
        if lattice := _lattice([_even(self.columns[p]) for p in positions], coefficients):
            low, high = (float(end[0]) for end in range_ends(lattice, operator, np.array([limit])))
        else:
            slack = max(4 * _ROUNDING * abs(limit), 1e-300) * (1 if "=" in operator else -1)
            low, high = limit - slack, limit + slack
        below = Below(positions, coefficients, high)
        above = Below(positions, tuple(-c for c in coefficients), -low)
        sides = {"<": [below], ">": [above], "=": [below, above]}[operator[0]]
        return formulas.every(*sides, *idle)

    def _comparison(self, comparison: Comparison) -> Formula:
        left, operator, right = comparison.left, comparison.operator, comparison.right
        for one, other, facing in ((left, right, operator), (right, left, FLIPPED[operator])):
            name, label = one.lone_name, other.lone_name
            position = self.find(name.text) if name else None
            if position is None or self.columns[position].numeric:
                continue
            column, text = self.columns[position], label or other.lone_text
            if (other.terms or other.quoted) and not text:
                continue
            second = self.find(label.text) if label else None
            if label and second is not None and column.code(label.text) is None:
                if operator not in ("=", "!="):
                    break
                return self._same_level(position, second, operator == "!=", label)
            value = text.text if text else other.constant
            if operator in ("=", "!="):
                return self._among(position, (value,), operator == "!=", other.span)
            if column.ordered:
                return InSet(position, _in_order(column, facing, value, other.span))
        return self.compare(self.form(left, right), operator)

    def _among(
        self, position: int, values: Sequence[queries.Value], negated: bool, span: Span
    ) -> Formula:
        column = self.columns[position]
        if column.numeric:
            numbers = np.array([_number(value, column, span) for value in values])
            ends = (end.tolist() for end in range_ends(column, "=", numbers))
            among = formulas.merged(*map(InRange, itertools.repeat(position), *ends))
            return (
                formulas.every(InRange(position), formulas.complement(among)) if negated else among
            )
        codes = frozenset(_code(value, column, span) for value in values)
        return InSet(position, codes, negated)

    def _same_level(self, first: int, second: int, negated: bool, name: Name) -> Formula:
        """Two category columns agree, or differ."""
        other = self.columns[second]
        if other.numeric:
            raise QueryError(f"{name.text!r} is a number, not a category", name.span)
        if len(self.columns[first].levels) > MOST_TESTS:
            message = f"columns of more than {MOST_TESTS:,} levels cannot be compared"
            raise QueryError(message, name.span)
        ways = []
        for code, level in enumerate(self.columns[first].named_levels):
            shared = [level] if other.pooled or other.code(level) is not None else []
            theirs = self._among(second, shared, negated, name.span)
            ways.append(formulas.every(InSet(first, frozenset([code])), theirs))
        if negated and (own := self.columns[first]).pooled:
            # Two labels that have lost their names are taken to differ.
            pool = InSet(first, frozenset([len(own.levels) - 1]))
            ways.append(formulas.every(pool, InSet(second, frozenset(), negated=True)))
        return formulas.some(*ways)


def _lattice(columns: Sequence[Column], coefficients: Sequence[float]) -> Column | None:
    """The grid that holds every value of a linear form of stepped columns."""
    strides = [abs(c) * column.step for c, column in zip(coefficients, columns, strict=True)]
    origin = sum(c * column.origin for c, column in zip(coefficients, columns, strict=True))
    if not (1e-100 < min(strides) <= max(strides) < 1e100 and abs(origin) < 1e100):
        return None
    step, noise = strides[0], 1e-9 * min(strides)
    for stride in strides[1:]:
        # Euclid's algorithm, which ends at the noise if the strides have no common measure.
        while stride > noise:
            step, stride = stride, abs(math.remainder(step, stride))
    return Column("", "integer", step=min(strides) / round(min(strides) / step), origin=origin)


def _even(column: Column) -> Column:
    """A column on whose even grid this one's values lie."""
    return Column(column.name, step=1.0) if column.months else column


def _comparisons(event: Event) -> int:
    if isinstance(event, And | Or):
        return sum(map(_comparisons, event.events))
    return _comparisons(event.event) if isinstance(event, Not) else 1


def _bounded(number: Fraction | int) -> float:
    return float(min(max(number, -_LARGEST), _LARGEST))


def _calendar(
    terms: Sequence[tuple[float, Column]],
    quoted: Sequence[tuple[float, Name]],
    span: Span,
    compared: bool,
) -> tuple[float, Column | None]:
    """The days that an expression's quoted dates add to it, and a column to show it if a date.

    Dates must cancel to a number of days or, outside a comparison, add up to one date.
    """
    dated = [(c, column) for c, column in terms if column.dated]
    if not dated:
        if quoted:
            raise QueryError(
                "text in quotes is a category or a date, but is set against numbers here",
                quoted[0][1].span,
                "write a number without quotes, and a column's name bare or in `backticks`",
            )
        return 0.0, None
    column = max((column for _, column in dated), key=lambda column: column.kind == "datetime")
    for _, other in dated:
        if bool(other.zone) != bool(column.zone):
            message = f"only one of {column.name!r} and {other.name!r} has a time zone"
            raise QueryError(message, span, 'give both one, as in: column at: datetime(zone="UTC")')
    days = sum(c * _number(text.text, column, text.span) for c, text in quoted)
    balance = sum(c for c, _ in (*dated, *quoted))
    if abs(balance) <= 1e-9 * max(abs(c) for c, _ in dated):
        return days, None
    if compared or not math.isclose(balance, 1):
        raise _not_a_date(column, span)
    return days, column


def _not_a_date(column: Column, span: Span) -> QueryError:
    name = quote_name(column.name)
    return QueryError(
        f"{column.name!r} holds dates, and is used here as a number",
        span,
        f'quote a date, as in {name} >= "2024-12-31"; a difference of two dates is in days',
    )


def _written(value: queries.Value) -> str:
    return value.text if isinstance(value, Numeral) else spell(value)


def _code(label: queries.Value, column: Column, span: Span) -> int:
    """A label's level or, if the column may have pooled it, a code of its own beyond the levels."""
    text = _written(label)
    if (code := column.code(text)) is not None:
        return code
    if not column.pooled:
        hint = suggest(text, map(spell, column.levels))
        raise QueryError(f"{column.name!r} has no category {text!r}", span, hint)
    key = spell(meaning(tidy(text))).encode(errors="replace")
    return len(column.levels) + int.from_bytes(hashlib.blake2b(key, digest_size=6).digest())


def _in_order(column: Column, operator: str, label: queries.Value, span: Span) -> frozenset[int]:
    """The levels of an ordered category that are `operator` a label."""
    compare, number = _ORDERS[operator], meaning(_written(label))
    numbers = [level for level in column.levels if not isinstance(level, str)]
    if not isinstance(number, str) and sorted(numbers) == list(column.levels):
        return frozenset(code for code, level in enumerate(numbers) if compare(level, number))
    place = _code(label, column, span)
    return frozenset(code for code in range(len(column.levels)) if compare(code, place))


def _number(value: queries.Value, column: Column, span: Span) -> float:
    if column.dated and not isinstance(value, str):
        raise _not_a_date(column, span)
    try:
        return column.parse(str(int(value)) if isinstance(value, bool) else _written(value))
    except ValueError as error:
        raise QueryError(str(error), span) from None
