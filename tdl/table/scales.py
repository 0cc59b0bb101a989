"""Where a numeric column lies, and how widely it spreads."""

import math

import numpy as np

from tdl.errors import DataError
from tdl.table.table import Table

# Cells this many interdecile ranges from the median are outliers, and set no scale.
_FAR = 20.0
# Variances must neither overflow nor vanish.
LARGEST, LEAST_SPAN = 1e100, 1e-100


def location_and_scale(table: Table, position: int) -> tuple[float, float]:
    """The weighted mean and standard deviation, without far outliers. The scale is positive."""
    cells = table.values[:, position]
    present = ~np.isnan(cells)
    if not present.any():
        return 0.0, 1.0
    cells, weights = cells[present], table.shares[present]
    low, median, high = np.quantile(
        cells[:: max(1, len(cells) // 20_000)], [0.1, 0.5, 0.9], method="lower"
    )
    offsets = cells - median
    if high > low:
        near = np.abs(offsets) <= _FAR * (high - low)
        offsets, weights = offsets[near], weights[near]
    unit = float(np.abs(offsets).max()) or 1.0
    mean = float(np.average(offsets / unit, weights=weights))
    scale = unit * math.sqrt(np.average((offsets / unit - mean) ** 2, weights=weights))
    return float(median + mean * unit), scale or table.columns[position].step or 1.0


def check_magnitudes(table: Table) -> None:
    """Refuse a column whose numbers are too large, or too close together, to model."""
    hint = "change its units, or model its logarithm"
    lows, highs = (end.reduce(table.values, axis=0).tolist() for end in (np.fmin, np.fmax))
    for column, low, high in zip(table.columns, lows, highs, strict=True):
        if any(LARGEST < abs(bound) < math.inf for bound in (column.low, column.high)):
            raise DataError(f"column {column.name!r} has a bound past the limit of {LARGEST:g}")
        if abs(extreme := max(low, high, key=abs)) > LARGEST:
            raise DataError(
                f"column {column.name!r} holds {extreme!r}, and the limit is {LARGEST:g} in size",
                hint=f'{hint}; if that marks a gap, write table("...", missing={extreme!r})',
            )
        if 0 < (span := high - low) < LEAST_SPAN:
            message = f"column {column.name!r} spans only {span:.3g}; the limit is {LEAST_SPAN:g}"
            raise DataError(message, hint=hint)
