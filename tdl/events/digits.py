"""An event's edge in as few digits as keep the same rows inside it."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from tdl.arrays import Floats

# How far an edge may move, in standard deviations.
SLACK = 1e-4


def shortest_edge(edge: float, cells: Floats, slack: float) -> float:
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
