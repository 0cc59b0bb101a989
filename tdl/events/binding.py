"""Matching a parsed event to a table's columns."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdl.arrays import Floats
from tdl.errors import QueryError, Span, suggest
from tdl.events import formulas
from tdl.events.formulas import Below, Formula, Gap, InRange, InSet
from tdl.language import queries
from tdl.language.queries import Among, And, Comparison, Event, IsMissing, Linear, Name, Not, Or
from tdl.schema.columns import Column
from tdl.schema.labels import meaning, spell, tidy

FLIPPED: dict[str, queries.Operator] = {
    "<": ">",
    "<=": ">=",
    ">": "<",
    ">=": "<=",
    "=": "=",
    "!=": "!=",
}
# Decimal numbers that should be equal differ by a few units in the last place.
_ROUNDING = 2e-15
_LARGEST = 1e300
MOST_TESTS = 5000


@dataclass(frozen=True)
class Form:
    """coefficients . x + constant, over the columns at `positions`."""

    positions: tuple[int, ...]
    coefficients: tuple[float, ...]
    constant: float

    def present(self, columns: Sequence[Column]) -> Formula:
        return formulas.every(*(InRange(p) for p in self.positions if columns[p].gaps))

    def evaluate(self, values: Floats) -> Floats:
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
        values = np.clip(values, column.origin - reach, column.origin + reach)
        nearest = np.rint((values - column.origin) / column.step)
        point = column.grid(nearest)
        slack = _ROUNDING * (np.abs(point) + abs(column.origin)) + 1e-11 * column.step
        beyond = np.where(np.abs(values - point) <= slack, 0, np.sign(values - point))
        # Halfway past the last grid point that is under the value, and that is not over it.
        under = column.origin + (nearest + (beyond > 0) - 0.5) * column.step
        over = column.origin + (nearest + (beyond >= 0) - 0.5) * column.step
    endless = np.full(len(values), math.inf)
    if operator == "<":
        return -endless, np.nextafter(under, -math.inf)
    if operator == ">":
        return np.nextafter(over, math.inf), endless
    return -endless if operator == "<=" else under, endless if operator == ">=" else over


class Binder:
    """Binds names to `columns`, of which only the positions `shown` may be named."""

    def __init__(self, columns: Sequence[Column], shown: Sequence[int] | None = None) -> None:
        self.columns = columns
        positions = range(len(columns)) if shown is None else shown
        self.positions = {columns[position].name: position for position in positions}

    def find(self, name: str) -> int | None:
        """A column by its name, in any letter case if that is unambiguous."""
        if name in self.positions:
            return self.positions[name]
        folded = name.strip().casefold()
        alike = [p for own, p in self.positions.items() if own.casefold() == folded]
        return alike[0] if len(alike) == 1 else None

    def position(self, name: str, span: Span | None = None) -> int:
        if (position := self.find(name)) is None:
            raise QueryError(
                f"the model has no column {name!r}", span, suggest(name, self.positions)
            )
        return position

    def event(self, event: Event) -> Formula:
        formula = self._event(event)
        if sum(1 for _ in formulas.tests(formula)) > MOST_TESTS:
            hint = "an `in` list counts as one, however long it is"
            raise QueryError(f"an event may have at most {MOST_TESTS:,} comparisons", hint=hint)
        return formula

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

    def form(self, linear: Linear, minus: Linear | None = None) -> Form:
        terms = [*linear.terms, *((-c, name) for c, name in (minus.terms if minus else ()))]
        sums: dict[int, float] = {}
        for coefficient, name in terms:
            position = self.position(name.text, name.span)
            if not self.columns[position].numeric:
                hint = "compare a category with =, != or in"
                raise QueryError(f"{name.text!r} is a category, not a number", name.span, hint)
            sums[position] = sums.get(position, 0.0) + coefficient
        positions = tuple(sorted(sums))
        constant = linear.constant - (minus.constant if minus else 0.0)
        return Form(positions, tuple(sums[position] for position in positions), constant)

    def compare(self, form: Form, operator: queries.Operator, value: float = 0.0) -> Formula:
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
        if lattice := _lattice([self.columns[p] for p in positions], coefficients):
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
        for one, other in ((left, right), (right, left)) if operator in ("=", "!=") else ():
            name, label = _lone_name(one), _lone_name(other)
            position = self.find(name.text) if name else None
            if position is None or self.columns[position].numeric or (other.terms and not label):
                continue
            second = self.find(label.text) if label else None
            if label and second is not None and self.columns[position].code(label.text) is None:
                return self._same_level(position, second, operator == "!=", label)
            value = label.text if label else other.constant
            return self._among(position, (value,), operator == "!=", other.span)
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
    return Column("", step=min(strides) / round(min(strides) / step), origin=origin)


def _lone_name(linear: Linear) -> Name | None:
    lone = len(linear.terms) == 1 and linear.terms[0][0] == 1 and linear.constant == 0
    return linear.terms[0][1] if lone else None


def _code(label: queries.Value, column: Column, span: Span) -> int:
    """A label's level or, if the column may have pooled it, a code of its own beyond the levels."""
    if (code := column.code(label)) is not None:
        return code
    if not column.pooled:
        hint = suggest(spell(label), map(spell, column.levels))
        raise QueryError(f"{column.name!r} has no category {spell(label)!r}", span, hint)
    text = spell(meaning(tidy(spell(label)))).encode(errors="replace")
    return len(column.levels) + int.from_bytes(hashlib.blake2b(text, digest_size=6).digest())


def _number(value: queries.Value, column: Column, span: Span) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except ValueError:
        pass
    raise QueryError(f"{column.name!r} holds numbers, and {value!r} is not one", span)
