"""Means and quantiles of one column within boxes."""

import math
from collections.abc import Callable

import numpy as np

from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.events.partial_sums import distinct_ranges, partial_sums
from tdl.model import tree
from tdl.model.clauses import Ranges
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.rules import Lookup, Order

__all__ = ["invert", "partial_means", "partial_sums", "quantile"]

# Each round of a search tries an even spread, and points that close in on a straight-line guess.
_SPREAD = np.array([0, 0.25, 0.5, 0.75, 1])
_CLOSING = np.array([-1e-2, -1e-4, -1e-7, 1e-7, 1e-4, 1e-2])


def partial_means(components: Components, boxes: Boxes, position: int) -> tuple[Floats, float]:
    """Shape (boxes, components): E[x; the row is in the box]. Then the error per unit of mass.

    Where a rule needs a staircase or slices, the error is how far the mean moves with half as many.
    """
    matrix, error = partial_sums(components, boxes, position)
    rough = components.coarser(boxes.clauses)
    if rough or isinstance(components.rule(position), Order):
        rough = rough or components
        other = partial_sums(rough, boxes, position, stride=2)[0]
        masses = [boxes.closed_form(own).sum() for own in (components, rough)]
        if min(masses) > 0:
            error += abs(float(matrix.sum() / masses[0] - other.sum() / masses[1]))
    return matrix, error


def quantile(mixture: Mixture, boxes: Boxes, position: int, sign: float, level: float) -> float:
    """The least value of sign * x at which its distribution function in the boxes reaches level.

    The search is over scores, where that function has no jumps.
    """
    components = mixture.components
    if components.rule(position):
        return _ruled_quantile(mixture, boxes, position, sign, level)
    factor, home = components.numeric(position), components.homes[position]
    ranges: dict[tuple[float, float], Floats] = {}
    for run in boxes.runs(components):
        pieces = components.pieces(run.stop - run.start, boxes.between(run).clauses)
        terms = components.terms({p: own for p, own in pieces.clauses.items() if p != position})
        joint = tree.outside(components.nodes, terms, mixture.weights, len(pieces.owner), home)
        starts, ends, which = distinct_ranges(components, pieces, position)
        for scores, masses in zip(zip(starts[which], ends[which], strict=True), joint, strict=True):
            ranges[scores] = ranges.get(scores, 0.0) + masses
    start, end = np.array(list(ranges)).reshape(-1, 2).T.copy()
    others = np.array(list(ranges.values()))

    def mass(limits: Floats) -> Floats:
        cuts = np.clip(sign * limits[:, None], start, end)
        low, high = np.broadcast_arrays(*((start, cuts) if sign > 0 else (cuts, end)))
        masses = factor.score_masses(low.flatten(), high.flatten())
        return np.asarray(masses.reshape(len(limits), -1) @ others.ravel())

    first, last = sorted(sign * score for score in factor.span)
    score = invert(mass, level * mass(np.array([last]))[0], first, last)
    return float(sign * factor.values(np.array([sign * score]))[0])


def _ruled_quantile(
    mixture: Mixture, boxes: Boxes, position: int, sign: float, level: float
) -> float:
    """The same for a column of a rule, by a search over its values."""
    components, column = mixture.components, mixture.columns[position]

    def mass(limits: Floats) -> Floats:
        ends = np.sort(sign * np.array([np.full(len(limits), -math.inf), limits]), axis=0)
        under = Boxes(
            len(limits), {position: Ranges.covering(column, np.arange(len(limits)), *ends)}
        )
        each = (under.within(boxes, box).masses(components) for box in range(boxes.count))
        return np.asarray(sum(each) @ mixture.weights)

    rule = components.rule(position)
    assert rule is not None
    if isinstance(rule, Lookup):
        values = np.unique(sign * rule.combinations[:, rule.positions.index(position)])
        values = values[~np.isnan(values)]
    else:
        factors = [components.numeric(p) for p in rule.positions if p in components.homes]
        values = sign * np.array([factor.values(np.array(factor.span)) for factor in factors])
        values = np.sort(np.r_[values.ravel(), values.sum(axis=0)])
    first, last = float(values[0]), float(values[-1])
    found = np.array([invert(mass, level * mass(np.array([last]))[0], first, last)])
    if column.step:
        return float(sign * column.grid(np.rint(column.steps(sign * found)))[0])
    exact = values if isinstance(rule, Lookup) else sign * np.array(column.atoms)
    near = exact[np.abs(exact - found) <= 1e-12 * (last - first)]
    return float(np.r_[near, found][0])


def invert(rising: Callable[[Floats], Floats], target: float, low: float, high: float) -> float:
    """The first point from low to high at which `rising` reaches the target."""
    # A level that is exactly the mass up to some step must give that step, not the next.
    target *= 1 - 1e-12
    share, finest = 0.5, 1e-16 * (high - low)
    for _ in range(40):
        points = low + (high - low) * np.sort(np.r_[_SPREAD, np.clip(share + _CLOSING, 0, 1)])
        heights = rising(points)
        reached = (heights >= target) & (heights > 0)
        after = int(np.argmax(reached)) if reached.any() else len(points) - 1
        before = max(after - 1, 0)
        low, high = float(points[before]), float(points[after])
        rise = heights[after] - heights[before]
        if high - low <= max(finest, 4e-16 * abs(high)) or rise <= 1e-13 * target:
            break
        share = (target - heights[before]) / rise
    return high
