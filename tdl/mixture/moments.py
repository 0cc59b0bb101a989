"""Means and quantiles of one column within a union of boxes, in closed form."""

import math
from collections.abc import Callable

import numpy as np

from tdl.arrays import Floats
from tdl.mixture.boxes import Boxes
from tdl.mixture.clauses import Ranges
from tdl.mixture.components import Components, Mixture
from tdl.mixture.numeric import Numeric
from tdl.threads import blocks

# Grid points times components that an exact sum over a stepped column may cost.
_MOST_TERMS = 3e7


def partial_means(components: Components, boxes: Boxes, position: int) -> tuple[Floats, float]:
    """Each component's E[x; the row is in a box], and a bound on its error per unit of mass."""
    factor = components.numeric(position)
    total, error = np.zeros(len(components)), 0.0
    for (low, high), others in _by_range(components, boxes, position).items():
        low, high = max(low, factor.extent[0]), min(high, factor.extent[1])
        if low <= high:
            means, error = _partial_mean(factor, low, high)
            total += others * means
    return total, error


def quantile(mixture: Mixture, boxes: Boxes, position: int, sign: float, level: float) -> float:
    """The least value of sign * x at which its distribution function in the boxes reaches level."""
    factor = mixture.components.numeric(position)
    column, ranges = factor.column, _by_range(mixture.components, boxes, position)

    def mass(limits: Floats) -> Floats:
        total = np.zeros(len(limits))
        for (low, high), others in ranges.items():
            start, end = np.full(len(limits), low), np.full(len(limits), high)
            ends = (
                (start, np.minimum(end, limits)) if sign > 0 else (np.maximum(start, -limits), end)
            )
            total += factor.masses(*ends) @ (others * mixture.weights)
        return total

    first, last = sorted(sign * end for end in factor.extent)
    under, value = invert(mass, level * mass(np.array([math.inf]))[0], first, last)
    if column.step:
        return float(sign * column.grid(np.rint(column.steps(np.array([sign * value]))))[0])
    return next((sign * atom for atom in column.atoms if under <= sign * atom <= value), value)


def invert(
    rising: Callable[[Floats], Floats], target: float, low: float, high: float
) -> tuple[float, float]:
    """A tight bracket on the first point from low to high where `rising` reaches the target."""
    for _ in range(24):
        points = np.linspace(low, high, 17)
        heights = rising(points)
        reached = (heights >= target * (1 - 1e-12)) & (heights > 0)
        first = int(np.argmax(reached)) if reached.any() else len(points) - 1
        low, high = float(points[max(first - 1, 0)]), float(points[first])
        if high - low <= 1e-15 * max(abs(low), abs(high)):
            break
    return low, high


def _by_range(
    components: Components, boxes: Boxes, position: int
) -> dict[tuple[float, float], Floats]:
    """For each range that the boxes give one column, every component's mass on the others."""
    low, high = np.full(boxes.count, -math.inf), np.full(boxes.count, math.inf)
    if isinstance(own := boxes.clauses.get(position), Ranges):
        low[own.box], high[own.box] = own.low, own.high
    ranges: dict[tuple[float, float], Floats] = {}
    for *ends, others in zip(low, high, boxes.masses(components, without=position), strict=True):
        key = (float(ends[0]), float(ends[1]))
        ranges[key] = ranges.get(key, 0.0) + others
    return ranges


def _partial_mean(factor: Numeric, low: float, high: float) -> tuple[Floats, float]:
    """E[x; low <= x <= high], by parts: high * mass, less the integral of P(low <= x <= t)."""
    column = factor.column
    mass, under = factor.masses(np.array([low, -math.inf]), np.array([high, high]))
    under = under - mass
    present = 1.0 if factor.missing is None else 1 - factor.missing
    if not column.step:
        area = present * factor.cdf_integrals(low, high) - under * (high - low)
        return high * mass - area, 0.0
    first, last = column.steps(np.array([low, high]))
    first, last = math.ceil(first), math.floor(last)
    top = column.origin + last * column.step
    if (last - first) * len(factor) > _MOST_TERMS:
        area = present * factor.cdf_integrals(first, last) - under * (last - first)
        return top * mass - column.step * area, column.step / 2
    area = np.zeros(len(factor))
    for part in blocks(max(last - first, 0), 1_000_000 // len(factor)):
        ends = column.origin + (first + np.arange(part.start, part.stop)) * column.step
        area += factor.masses(np.full(len(ends), -math.inf), ends).sum(axis=0) - under * len(ends)
    return top * mass - column.step * area, 0.0
