"""Finding many points among rising edges, and on a broken line."""

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model import normal


def ranks(edges: Floats, points: Floats) -> Ints:
    """How many of the rising `edges` are at or under each point.

    >>> ranks(np.array([1.0, 2.0]), np.array([0.5, 2.0])).tolist()
    [0, 2]
    """
    if not len(edges):
        return np.zeros(points.shape, np.uint32)
    if not _compiled(points):
        return np.asarray(np.searchsorted(edges, points, "right"), np.uint32)
    from tdl.model import loops

    out = np.empty(points.shape, np.uint32)
    loops.ranks(_flat(edges), _flat(points), out.ravel())
    return out


def along(knots: Floats, heights: Floats, points: Floats, sloped: bool = False) -> Floats:
    """A broken line's height at each point, and with `sloped` its slope, along a new first axis.

    An upright piece has slope 0.
    """
    run, pieces = np.diff(knots), ranks(knots[1:-1], points)
    slopes = np.diff(heights) / np.where(run > 0, run, np.inf)
    if not _compiled(points):
        own = slopes[pieces]
        return np.array([heights[pieces] + (points - knots[pieces]) * own, own][: 1 + sloped])
    from tdl.model import loops

    out = np.empty((1 + sloped, *points.shape))
    loops.along(knots, heights, slopes, pieces.ravel(), _flat(points), out.reshape(len(out), -1))
    return out


def _compiled(points: Floats) -> bool:
    """This is never reason enough to load the loops."""
    return normal.worth_compiling(min(4 * points.size, 1e6))


def _flat(values: Floats) -> Floats:
    return np.require(values, float, ["C", "W"]).ravel()
