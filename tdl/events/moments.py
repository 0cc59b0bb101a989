"""Means and quantiles of one column within boxes."""

import math
from collections.abc import Callable

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events.boxes import Boxes
from tdl.model import tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Ranges
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.model.numeric import score_intervals
from tdl.model.partial_means import partial_means_of
from tdl.model.rules import Lookup, Order, Pieces, Sum
from tdl.model.tree import Term

# Each round of a search tries an even spread, and points that close in on a straight-line guess.
_SPREAD = np.array([0, 0.25, 0.5, 0.75, 1])
_CLOSING = np.array([-1e-2, -1e-4, -1e-7, 1e-7, 1e-4, 1e-2])
# The scores at which each column of an `Order` is sliced.
_SLICES = np.linspace(-4.5, 4.5, 64)


def partial_means(components: Components, boxes: Boxes, position: int) -> tuple[Floats, float]:
    """Shape (boxes, components): E[x; the row is in the box]. Then the error per unit of mass."""
    rule, matrix, error = components.rule(position), np.empty((boxes.count, len(components))), 0.0
    added = rule.positions[:2] if isinstance(rule, Sum) and position in rule.derived else [position]
    for run in boxes.runs(components):
        own = boxes.between(run)
        pieces, matrix[run], error = components.pieces(own.count, own.clauses), 0, 0.0
        for latent in added:
            means, bound = _latent_means(components, pieces, own.count, latent)
            matrix[run], error = matrix[run] + means, error + bound
    if isinstance(rule, Order):
        for box in range(boxes.count):
            moved, rough = _moved(components, boxes.between(slice(box, box + 1)), rule, position)
            matrix[box] += moved
            error = max(error, rough)
    return matrix, error


def _latent_means(
    components: Components, pieces: Pieces, count: int, position: int
) -> tuple[Floats, float]:
    """The same for a latent cell: its factor's term becomes a partial mean in place of a mass."""
    every, rule, error = np.arange(len(pieces.owner)), components.rule(position), 0.0
    if isinstance(rule, Lookup):
        cells = np.nan_to_num(rule.combinations[:, rule.positions.index(position)])
        position, values = rule.positions[0], np.tile(cells, (len(every), 1))
        if isinstance(own := pieces.clauses.get(position), Choices):
            values[own.box] *= own.chosen
        key = components.factors[position]
        assert isinstance(key, Categorical)
        means = key.expect(values)
    else:
        start, end, which = _distinct_ranges(components, pieces, position)
        factor = components.numeric(position)
        partial = partial_means_of(factor)
        means = np.array(list(map(partial.mean, start, end))).reshape(-1, len(factor))[which]
        error = partial.error
    terms = components.terms({p: own for p, own in pieces.clauses.items() if p != position})
    return components.products(pieces.owner, count, terms | {position: Term(every, means)}), error


def _distinct_ranges(
    components: Components, pieces: Pieces, position: int
) -> tuple[Floats, Floats, Ints]:
    """The scores of each distinct range of a latent column, and each box's place among them."""
    factor, (low, high, _) = components.numeric(position), pieces.ranges(position)
    scores = np.array(score_intervals(factor.column, factor.warp, low, high))
    (start, end), which = np.unique(scores, axis=1, return_inverse=True)
    return start.copy(), end.copy(), which.ravel()


def _moved(components: Components, box: Boxes, rule: Order, position: int) -> tuple[Floats, float]:
    """What sorting adds to a column's partial mean in one box, and an estimate of the error.

    That is the integral over t of P(latent <= t) - P(sorted <= t), by the trapezoid rule. Few
    rows change places, and they move little, so it is small.
    """
    column = components.columns[position]
    cuts = np.unique([components.numeric(p).values(_SLICES) for p in rule.positions])
    every = np.arange(len(cuts))
    under = Ranges.covering(column, every, np.full(len(cuts), -np.inf), cuts)
    after = Boxes(len(cuts), {position: under}).within(box, 0).masses(components)
    pieces = components.pieces(1, box.clauses)
    cut, source = np.divmod(np.arange(len(pieces.owner) * len(cuts)), len(pieces.owner))
    copies = pieces.reordered(source)._replace(owner=cut)
    spans = copies.ranges(position)
    spans = spans._replace(high=np.minimum(spans.high, under.high[cut]), missing=cut < 0)
    owner, clauses = copies.split(np.arange(len(cut)), {position: spans})
    excess = components.products(owner, len(cuts), components.terms(clauses)) - after

    def integral(step: int) -> Floats:
        # On a grid, each value's difference holds for one whole step before it starts to change.
        heights, runs = excess[::step], np.diff(cuts[::step])[:, None]
        changes = (runs - column.step) * np.diff(heights, axis=0) / 2
        return np.asarray((runs * heights[:-1] + changes).sum(axis=0))

    fine, mass = integral(1), after[-1].sum()
    return fine, float(abs((fine - integral(2)).sum()) / mass) if mass > 0 else 0.0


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
        starts, ends, which = _distinct_ranges(components, pieces, position)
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
