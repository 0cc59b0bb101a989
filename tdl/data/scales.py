"""Where a numeric column lies, and how widely it spreads."""

import math

import numpy as np

from tdl.data.table import Table

# Cells this many interdecile ranges from the median are outliers, and set no scale.
_FAR = 20.0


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
