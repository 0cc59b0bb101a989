"""A drawn event's edges in as few digits as keep it the same event."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.events.functions import Functions
from tdl.events.halfspaces import Halfspaces
from tdl.model.clauses import Ranges
from tdl.table.scales import location_and_scale
from tdl.table.table import Table

# How far an edge may move, in standard deviations.
_SLACK = 1e-4


def briefly(functions: Functions, index: int, table: Table) -> str:
    """`Functions.describe`, where an event keeps its rows while its edges move by very little."""
    if isinstance(functions, Boxes) and functions.starts is None:
        functions, index = _box(functions.between(slice(index, index + 1)), table), 0
    elif isinstance(functions, Halfspaces):
        functions, index = _halfspace(functions, index, table), 0
    return functions.describe(index, table.columns)


def _halfspace(halfspaces: Halfspaces, index: int, table: Table) -> Halfspaces:
    positions, exact = halfspaces.positions, halfspaces.directions[index // halfspaces.per]
    one = Halfspaces(positions, halfspaces.origin, exact[None], halfspaces.thresholds[[index]])
    inside, points = one.evaluate(table.values)[:, 0], table.values[:, positions]
    scales = [location_and_scale(table, position)[1] for position in positions]
    slack = _SLACK * float(np.linalg.norm(exact * scales))
    for digits in range(5, 15):
        direction = np.array([float(f"{c:.{digits}g}") for c in exact])
        sums = points @ direction
        edge = float(one.thresholds[0] + direction @ one.origin)
        edge = _upper(sums[inside].max(initial=edge) + slack / 1000, sums, slack)
        if np.array_equal(sums <= edge, inside):
            return Halfspaces(positions, 0 * one.origin, direction[None], np.array([edge]))
    return one


def _box(box: Boxes, table: Table) -> Boxes:
    clauses = dict(box.clauses)
    for position, own in box.clauses.items():
        if isinstance(own, Ranges) and own.low[0] < own.high[0]:
            cells = table.values[:, position]
            slack = _SLACK * location_and_scale(table, position)[1]
            if not table.columns[position].step:
                low, high = -_upper(-own.low[0], -cells, slack), _upper(own.high[0], cells, slack)
                clauses[position] = replace(own, low=np.array([low]), high=np.array([high]))
    return replace(box, clauses=clauses)


def _upper(edge: float, cells: Floats, slack: float) -> float:
    """The shortest decimal within `slack` of an upper edge that has the same cells under it."""
    if math.isinf(edge):
        return edge
    least = cells[cells <= edge].max(initial=edge - slack)
    beyond = cells[cells > edge].min(initial=edge + slack)
    decimals = (
        float(Context(digits, way).create_decimal(repr(float(edge))))
        for digits in range(1, 16)
        for way in (ROUND_CEILING, ROUND_FLOOR)
    )
    return next((decimal for decimal in decimals if least <= decimal < beyond), edge)
