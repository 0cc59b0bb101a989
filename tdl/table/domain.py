"""The table that stands in when there are no rows: a uniform sample of the declared columns."""

import math
from collections.abc import Mapping

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError, Span
from tdl.schema.columns import Column
from tdl.schema.declared import Category, Declared
from tdl.schema.kinds import declared_column
from tdl.table.table import Table

LEAST_ROWS = 4096
MOST_ROWS = 16_384


def domain_table(
    declared: Mapping[str, Declared | None], seed: int, spans: Mapping[str, Span]
) -> Table:
    """Every cell of a small discrete domain, or else evenly spread points with level margins."""
    if not declared:
        hint = 'add a line such as data "table.csv", or declare columns with bounds or levels'
        raise DataError("there is no data to model", hint=hint)
    columns = tuple(_column(name, kind, spans.get(name)) for name, kind in declared.items())
    sizes = [_size(column) for column in columns]
    shares: Floats
    if 0 < math.prod(sizes) <= MOST_ROWS:
        cells = np.arange(math.prod(sizes))
        strides = [math.prod(sizes[position + 1 :]) for position in range(len(sizes))]
        shares = (cells[:, None] // strides % sizes + 0.5) / sizes
    else:
        shares = _spread(_balanced_rows(sizes), len(columns), seed)
    values = np.column_stack([_at(c, share) for c, share in zip(columns, shares.T, strict=True)])
    return Table(columns, values, None, len(values), float(len(values)), domain=True)


def _column(name: str, declared: Declared | None, span: Span | None) -> Column:
    if isinstance(declared, Category):
        if declared.levels:
            return Column(name, "category", levels=declared.levels, ordered=declared.ordered)
        lacks, example = "its levels", 'category(levels=["a", "b"])'
    elif declared is None:
        lacks, example = "a type with bounds or levels", "real(min=0, max=1)"
    else:
        column = declared_column(name, declared)
        if math.isfinite(column.high - column.low):
            return column
        bounds = 'min="2024-01-01", max="2024-12-31"' if column.dated else "min=0, max=100"
        lacks, example = "both min and max", f"{declared.name}({bounds})"
    message = f"without a data line, column {name!r} needs {lacks}"
    raise DataError(message, span, f"write it like this: column {name}: {example}")


def _size(column: Column) -> int:
    """How many values a column can take, or 0 for a continuum."""
    if not column.numeric:
        return len(column.levels)
    if column.step:
        return round((column.high - column.low) / column.step) + 1
    return int(column.low == column.high)


def _balanced_rows(sizes: list[int]) -> int:
    """A number of rows that as many of the sizes as possible divide, the smallest first."""
    period = 1
    for size in sorted(filter(None, sizes)):
        if math.lcm(period, size) <= MOST_ROWS:
            period = math.lcm(period, size)
    wanted = LEAST_ROWS if len(sizes) <= 2 and max(sizes) <= period else MOST_ROWS
    return max(wanted // period, math.ceil(LEAST_ROWS / period)) * period


def _spread(rows: int, columns: int, seed: int) -> Floats:
    """Low-discrepancy points in the unit cube, with each margin exactly evenly spaced."""
    from scipy.stats import qmc

    sobol = qmc.Sobol(columns, rng=np.random.default_rng(seed % 2**64))
    points = sobol.random_base2(math.ceil(math.log2(rows)))[:rows]
    return np.asarray((points.argsort(axis=0).argsort(axis=0) + 0.5) / rows)


def _at(column: Column, shares: Floats) -> Floats:
    """The values at these shares of the way through a column's domain."""
    if column.numeric and not column.step:
        return column.low + shares * (column.high - column.low)
    index = np.floor(shares * _size(column))
    return column.grid(column.steps(np.array(column.low)) + index) if column.numeric else index
