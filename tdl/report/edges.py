"""A drawn event's edges in as few digits as keep it the same event."""

import numpy as np

from tdl.events.functions import Functions
from tdl.table.scales import location_and_scale
from tdl.table.table import Table

_SCALE_ROWS = 2000


def briefly(functions: Functions, index: int, table: Table) -> str:
    """`Functions.describe`, where an event keeps its rows while its edges move by very little."""
    scales = np.ones(len(table.columns))
    some = table.take(np.arange(0, len(table.values), 1 + len(table.values) // _SCALE_ROWS))
    for position in functions.needs(table.columns):
        if table.columns[position].numeric:
            scales[position] = location_and_scale(some, position)[1]
    rounded, place = functions.rounded(index, table.values, scales, table.columns)
    return rounded.describe(place, table.columns)
