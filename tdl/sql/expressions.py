"""The few operations that SQL's expressions come down to, and their values on arrays.

Text is held in arrays of objects, with None for NULL. All else is a float, with NaN for NULL: a
boolean is 0 or 1, and a date or a time is days since 1970, in UTC if it has a zone.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.schema import dates
from tdl.schema.columns import Column, spell
from tdl.sql import calendar

Kind: TypeAlias = Literal["number", "boolean", "text", "date", "datetime", "interval", "null"]
Values: TypeAlias = np.ndarray


@dataclass(frozen=True)
class Expression:
    """An operation on `args`, with any setting of its own in `value`.

    The leaves are a "column", whose value is its position, a "constant" and an "aggregate". A
    "case" has conditions and results in turn, and last the result if no condition holds.

    Example:
        >>> x = Expression("column", "number", value=0)
        >>> evaluate(make("<", "boolean", x, constant(2)), {x: np.array([1, 2, np.nan])}).tolist()
        [1.0, 0.0, nan]
    """

    op: str
    kind: Kind
    args: tuple["Expression", ...] = ()
    value: Any = None
    zone: str = ""
    node: Any = field(default=None, compare=False, repr=False)

    @property
    def dated(self) -> bool:
        return self.kind in ("date", "datetime")

    @property
    def null(self) -> bool:
        return self.op == "constant" and self.value is None

    @cached_property
    def positions(self) -> tuple[int, ...]:
        """The columns that it reads."""
        return tuple(sorted({own.value for own in self.walk() if own.op == "column"}))

    @property
    def cyclic(self) -> bool:
        """Whether it holds a remainder, or a part of a date that comes round again."""
        return any(
            own.op in ("%", "format", "part") and own.value != "year" and own.positions
            for own in self.walk()
        )

    def walk(self) -> Iterator["Expression"]:
        """Itself and all that is within it."""
        pending = [self]
        while pending:
            yield (own := pending.pop())
            pending += reversed(own.args)


def constant(value: Any, kind: Kind = "number", zone: str = "") -> Expression:
    return Expression("constant", kind, value=value, zone=zone)


NULL, TRUE, FALSE = constant(None, "null"), constant(1, "boolean"), constant(0, "boolean")
_TAKE_NULLS = {"and", "or", "case", "null"}


def make(op: str, kind: Kind, *args: Expression, value: Any = None, zone: str = "") -> Expression:
    """The operation, which is worked out at once if it reads no column."""
    expression = Expression(op, kind, args, value, zone)
    if op not in _TAKE_NULLS and any(own.null for own in args):
        return constant(None, kind, zone)
    if any(own.op != "constant" for own in args):
        return expression
    with np.errstate(all="ignore"):
        found = evaluate(expression, {}).tolist()[0]
    if op in ("+", "-", "*") and kind == "number":
        # SQL's literals are decimals, so that 0.06 - 0.01 is 0.05.
        found = float(f"{found:.15g}") if abs(found) < 1e15 else found
    return constant(found if found == found else None, kind, zone)


def of_column(column: Column, position: int) -> Expression:
    """A category has the kind that all its labels have, and else is text."""
    kind: Kind = "date" if column.kind == "date" else "datetime" if column.dated else "number"
    if not column.numeric:
        types = set(map(type, column.levels))
        kind = "boolean" if types == {bool} else "number" if types <= {int, float} else "text"
    return Expression("column", kind, value=position, zone=column.zone)


def decoded(column: Column, kind: Kind, cells: Floats) -> Values:
    """A column's held cells as values."""
    if column.numeric:
        return cells + column.offset if column.offset else cells
    if kind == "text":
        return np.array([*map(spell, column.levels), None], object)[column.states(cells)]
    return np.array([*column.levels, np.nan], float)[column.states(cells)]


def is_null(values: Values) -> Bools:
    return np.asarray(
        np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values)
    )


def evaluate(expression: Expression, known: Mapping[Expression, Values]) -> Values:
    """Its value at each row, or one for all. The leaves, or what holds them, are `known`."""
    op, text = expression.op, expression.kind == "text"
    if op == "constant":
        return np.array([expression.value], object if text else float)
    if (found := known.get(expression)) is not None:
        return found
    args = [evaluate(own, known) for own in expression.args]
    settings = () if expression.value is None else (expression.value,)
    if op == "case":
        found = args[-1]
        for condition, result in zip(args[-3::-2], args[-2::-2], strict=True):
            found = np.where(condition == 1, result, found)
        return found
    if op in _LABELS and (text or expression.args[0].kind == "text"):
        return _by_label(_LABELS[op], args, settings, object if text else float)
    found = np.asarray(_NUMBERS[op](*args, *settings), float)
    # As in most databases, though not in DuckDB, what has no finite value is NULL.
    return np.where(np.isinf(found), np.nan, found) if op in _UNBOUNDED else found


def _by_label(
    function: Callable[..., Any], args: list[Values], settings: Any, kind: type
) -> Values:
    """Calls the function once for each distinct row of arguments without a NULL."""
    args = list(np.broadcast_arrays(*args))
    present = ~reduce(np.logical_or, map(is_null, args))
    rows = list(zip(*(own[present].tolist() for own in args), strict=True))
    results = {row: function(*row, *settings) for row in set(rows)}
    found: Values = np.full(len(present), None, kind)
    found[present] = np.array([results[row] for row in rows], kind)
    return found


def _every(*truths: Floats) -> Floats:
    """False if any is, and else NULL if any is."""
    return reduce(lambda a, b: np.where((a == 0) | (b == 0), 0, a * b), truths)


def _like(label: str, setting: tuple[tuple[re.Pattern[str], ...], str | None]) -> bool:
    """Each part between two % is found as early as it can be, so nothing is tried twice."""
    parts, pool = setting
    at = 0
    for part in parts:
        if not (found := part.search(label, at)):
            return False
        at = found.end()
    return pool is None or label.lower() != pool


def _formatted(count: float, setting: tuple[str, str]) -> str:
    unit, form = setting
    return dates.to_datetime(float(calendar.start(np.array(count), unit)), "").strftime(form)


_NUMBERS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.fmod,
    "power": lambda a, b: np.where(np.isnan(a + b), np.nan, a**b),
    "ln": np.log,
    "exp": np.exp,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "round": lambda x: np.trunc(x + np.copysign(0.5 - 2**-54, x)),
    "<": lambda a, b: np.where(np.isnan(a + b), np.nan, a < b),
    "=": lambda a, b: np.where(np.isnan(a + b), np.nan, a == b),
    "in": lambda x, values: np.where(np.isnan(x), np.nan, np.isin(x, np.array(values, float))),
    "null": is_null,
    "not": lambda x: 1 - x,
    "and": _every,
    "or": lambda *truths: 1 - _every(*(1 - x for x in truths)),
    "index": calendar.index,
    "start": calendar.start,
    "part": lambda count, name: calendar.PARTS[name][1](count),
    "add months": calendar.add_months,
    "to wall": calendar.to_wall,
    "from wall": calendar.from_wall,
}
_UNBOUNDED = {"/", "power", "ln", "exp", "*"}
_LABELS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "=": operator.eq,
    "in": lambda label, labels: label in labels,
    "like": _like,
    "rank": lambda label, labels: labels.index(label),
    "lower": str.lower,
    "upper": str.upper,
    "slice": lambda label, ends: label[slice(*ends)],
    "||": operator.add,
    "spell": lambda number, kind: spell(bool(number) if kind == "boolean" else number),
    "format": _formatted,
}
