"""Three minimisers over the capped simplex: 0 <= w <= cap, sum(w) = 1.

Every array has shape (k,), and caps may be infinite.
"""

import numpy as np

from tdl.arrays import Floats


def project(point: Floats, cap: Floats) -> Floats:
    """The nearest member, clip(point - level, 0, cap). The caps must add to 1 or more.

    The sum is piecewise linear in the level, so sorting its breakpoints finds where it is 1.
    """
    cap = np.minimum(cap, 1.0)
    # As the level falls, a weight starts to grow at `point` and stops at `point - cap`.
    breaks = np.concatenate([point, point - cap])
    order = np.argsort(-breaks, kind="stable")
    breaks = breaks[order]
    growing = np.cumsum(np.where(order < len(point), 1, -1))[:-1]
    totals = np.cumsum(growing * -np.diff(breaks))
    last = int(np.searchsorted(totals, 1.0))
    if last == len(totals):
        return cap
    level = breaks[last + 1] + (totals[last] - 1.0) / growing[last]
    return np.asarray(np.clip(point - level, 0.0, cap))


def repair(point: Floats, cap: Floats) -> Floats:
    """A member close to an almost feasible `point`, with the same zeros where that is possible.

    The missing mass is shared in proportion to each weight's distance from its bounds, since a
    projection would lift every zero, and could erase a tiny weight that a likelihood row needs.
    """
    weights = np.clip(point, 0.0, cap)
    missing = 1.0 - weights.sum()
    room = np.minimum(weights, cap - weights)
    if abs(missing) < room.sum():
        return np.asarray(weights + room * (missing / room.sum()))
    return weights if abs(missing) < 1e-13 else project(point, cap)


def cheapest(prices: Floats, cap: Floats) -> Floats:
    """The vertex that minimises prices @ w: the cheapest weights are filled to their caps."""
    weights = np.zeros(len(prices))
    best = int(np.argmin(prices))
    if cap[best] >= 1.0:
        weights[best] = 1.0
        return weights
    order = np.argsort(prices, kind="stable")
    room = np.minimum(cap[order], 1.0)
    weights[order] = np.clip(1.0 - (np.cumsum(room) - room), 0.0, room)
    return weights


def tilt(prices: Floats, start: Floats, cap: Floats) -> tuple[Floats, float]:
    """The minimiser and minimum of prices @ w + KL(w, start): min(cap, c start exp(-prices))."""
    least = prices.min()
    shares = start * np.exp(least - prices)
    factor = 1 / shares.sum()
    if ((shares := shares * factor) <= cap).all() and cap.all():
        return shares, float(least + np.log(factor))
    weights = np.zeros(len(prices))
    free = cap > 0
    mass, value = 1.0, 0.0
    while free.any() and mass > 0:
        least = prices.min(where=free, initial=np.inf)
        shares = start * np.exp(np.minimum(least - prices, 0.0)) * free
        factor = mass / shares.sum()
        shares *= factor
        over = shares > cap
        if not over.any():
            return weights + shares, float(value + mass * (least + np.log(factor)))
        weights[over] = full = cap[over]
        value += float(full @ (prices[over] + np.log(full / start[over])))
        mass -= float(full.sum())
        free &= ~over
    return weights, value
