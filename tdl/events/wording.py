"""Drawn functions written as events that a user could ask."""

import math
from collections.abc import Mapping, Sequence

from tdl.arrays import Floats
from tdl.language.quoting import quote_name, quote_value
from tdl.model.clauses import Choices, Clauses
from tdl.schema.columns import Column


def box(clauses: Mapping[int, Clauses], columns: Sequence[Column]) -> str:
    """The first box of `clauses`."""
    return " and ".join(_clause(clauses[p], columns[p]) for p in sorted(clauses))


def halfspace(columns: Sequence[Column], direction: Floats, threshold: float) -> str:
    """A linear inequality, as a query would write it."""
    pairs = zip(direction, columns, strict=True)
    terms = " ".join(f"{'+-'[int(c < 0)]} {abs(c):.15g} * {_held(x)}" for c, x in pairs)
    return f"{'-' if terms[0] == '-' else ''}{terms[2:]} <= {threshold:.15g}"


def _held(column: Column) -> str:
    """The number as which a column is held: for a date, its days since 1970."""
    name = quote_name(column.name)
    return f"({name} - {column.literal(0.0)})" if column.dated or column.offset else name


def _clause(clause: Clauses, column: Column) -> str:
    name = quote_name(column.name)
    ways = [f"{name} is missing"] if clause.missing[0] else []
    if isinstance(clause, Choices):
        levels = [
            quote_value(column.levels[code]) for code in clause.sets.take(slice(1)).members()[1]
        ]
        if levels:
            ways.append(
                f"{name} in ({', '.join(levels)})" if levels[1:] else f"{name} = {levels[0]}"
            )
    elif clause.low[0] <= clause.high[0]:
        low, high = column.values_within(clause.low[0], clause.high[0])
        ways.append(_range(column, float(low), float(high)))
    return ways[0] if len(ways) == 1 else f"({' or '.join(ways)})"


def _range(column: Column, low: float, high: float) -> str:
    name, written = quote_name(column.name), column.literal
    if low == high:
        return f"{name} = {written(low)}"
    if math.isinf(low):
        return f"{name} is not missing" if math.isinf(high) else f"{name} <= {written(high)}"
    if low == math.ulp(0.0) and not (column.offset or column.dated):
        return f"{name} > 0" if math.isinf(high) else f"0 < {name} <= {written(high)}"
    if math.isinf(high):
        return f"{name} >= {written(low)}"
    return f"{name} between {written(low)} and {written(high)}"
