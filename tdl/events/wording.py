"""Drawn functions written as events that a user could ask."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.language.quoting import quote_name, quote_value
from tdl.model.clauses import Choices, Clauses
from tdl.schema.columns import Column


def box(clauses: Mapping[int, Clauses], columns: Sequence[Column]) -> str:
    """The first box of `clauses`."""
    return " and ".join(_clause(clauses[p], columns[p]) for p in sorted(clauses))


def halfspace(columns: Sequence[Column], direction: Floats, threshold: float) -> str:
    pairs = zip(direction, columns, strict=True)
    terms = " ".join(f"{'+-'[int(c < 0)]} {abs(c):.15g} * {quote_name(x.name)}" for c, x in pairs)
    return f"{'-' if terms[0] == '-' else ''}{terms[2:]} <= {threshold:.15g}"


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
        low, high = clause.low[:1], clause.high[:1]
        if column.step:
            low, high = np.ceil(column.steps(low)), np.floor(column.steps(high))
            low, high = column.grid(low), column.grid(high)
        ways.append(_range(name, float(low[0]), float(high[0])))
    return ways[0] if len(ways) == 1 else f"({' or '.join(ways)})"


def _range(name: str, low: float, high: float) -> str:
    if low == high:
        return f"{name} = {low:.15g}"
    if math.isinf(low):
        return f"{name} is not missing" if math.isinf(high) else f"{name} <= {high:.15g}"
    return (
        f"{name} >= {low:.15g}"
        if math.isinf(high)
        else f"{name} between {low:.15g} and {high:.15g}"
    )
