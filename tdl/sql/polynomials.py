"""Arithmetic on numeric columns as a polynomial, whose means have a closed form."""

import math
from collections.abc import Mapping, Sequence

from tdl.events.polynomials import Polynomial
from tdl.schema.columns import Column
from tdl.sql.expressions import Expression

_MOST_TERMS, _MOST_POWER = 400, 6


def polynomial_of(
    own: Expression, columns: Sequence[Column] | Mapping[int, Column]
) -> Polynomial | None:
    """None if the expression is no polynomial, or too large a one."""
    if own.kind == "text" or own.null:
        return None
    if own.op == "constant":
        return Polynomial.number(own.value)
    if own.op == "column":
        column, found = columns[own.value], Polynomial.column(own.value)
        if column.offset:
            found += Polynomial.number(column.offset)
        return found if column.numeric else None
    if not is_arithmetic(own) or (left := polynomial_of(own.args[0], columns)) is None:
        return None
    right = polynomial_of(own.args[1], columns)
    return right and combined(own.op, left, right)


def is_arithmetic(own: Expression) -> bool:
    return own.op in ("+", "-", "*", "/", "power")


def combined(op: str, left: Polynomial, right: Polynomial) -> Polynomial | None:
    """The result of one operation, if it is a polynomial."""
    fixed = None if right.positions else right.monomials[()]
    if op in ("+", "-"):
        return left + right if op == "+" else left - right
    if op == "*" and len(left.monomials) * len(right.monomials) <= _MOST_TERMS:
        return left * right
    if op == "/" and fixed:
        return left * Polynomial.number(1 / fixed)
    if op == "power" and fixed in range(1, _MOST_POWER + 1):
        assert fixed is not None
        if len(left.monomials) ** fixed <= _MOST_TERMS:
            return math.prod([left] * int(fixed), start=Polynomial.number(1))
    return None
