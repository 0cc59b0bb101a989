"""Means and quantiles of one column within boxes."""

import math
from collections.abc import Callable
from dataclasses import replace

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
from tdl.model.pieces import Pieces, Spans
from tdl.model.rules import Lookup, Order, Sum
from tdl.model.tree import Term
from tdl.schema.columns import Column
from tdl.threads import in_parallel

# Each round of a search tries an even spread, and points that close in on a straight-line guess.
_SPREAD = np.array([0, 0.25, 0.5, 0.75, 1])
_CLOSING = np.array([-1e-2, -1e-4, -1e-7, 1e-7, 1e-4, 1e-2])
# The scores at which each column of an `Order` is sliced, unless it has this few values.
_SLICES, _FEW_VALUES = np.linspace(-4.5, 4.5, 128), 256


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


def partial_sums(
    components: Components, boxes: Boxes, position: int, stride: int = 1
) -> tuple[Floats, float]:
    """The same matrix, with only the error of ignoring a fine grid. x is present in each box."""
    if isinstance(rule := components.rule(position), Order):
        if len({components.homes[p] for p in rule.positions}) == 1:
            return _sorted_in_one_node(components, boxes, rule, position, stride)
        return _sorted_sums(components, boxes, rule, position, stride)
    matrix, error = np.empty((boxes.count, len(components))), 0.0
    added = rule.positions[:2] if isinstance(rule, Sum) and position in rule.derived else [position]
    for run in boxes.runs(components):
        own = boxes.between(run)
        pieces, matrix[run], error = components.pieces(own.count, own.clauses), 0, 0.0
        for latent in added:
            means, bound = _latent_means(components, pieces, own.count, latent)
            matrix[run], error = matrix[run] + means, error + bound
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


def _sorted_in_one_node(
    components: Components, boxes: Boxes, rule: Order, position: int, stride: int
) -> tuple[Floats, float]:
    """An order within one node is one term of it, found once for each distinct set of ranges."""
    spans = map(Pieces(np.arange(boxes.count), boxes.clauses).ranges, rule.positions)
    keys = np.column_stack([part for own in spans for part in own])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    places, distinct = range(len(rule.positions)), boxes.take(first).clauses
    own = replace(rule, positions=tuple(places))
    node = Components(tuple(components.factors[p] for p in rule.positions), rules=(own,))
    ranges = {place: distinct[p] for place, p in enumerate(rule.positions) if p in distinct}
    place = rule.positions.index(position)
    means, error = _sorted_sums(node, Boxes(len(first), ranges), own, place, stride)
    others = Boxes(boxes.count, {p: c for p, c in boxes.clauses.items() if p not in rule.positions})
    matrix = np.empty((boxes.count, len(components)))
    for run in others.runs(components):
        part = others.between(run)
        owner, clauses = components.pieces(part.count, part.clauses)
        term = Term(np.arange(len(owner)), means[which.ravel()[run][owner]])
        terms = components.terms(clauses) | {position: term}
        matrix[run] = components.products(owner, part.count, terms)
    return matrix, error


def _sorted_sums(
    components: Components, boxes: Boxes, rule: Order, position: int, stride: int
) -> tuple[Floats, float]:
    """`_sorted_means`, for runs of the boxes."""
    slices = _slices(components, rule, stride)
    parts = in_parallel(
        lambda run: _sorted_means(components, boxes.between(run), rule, position, slices),
        boxes.runs(components, len(slices)),
    )
    matrices = [np.empty((0, len(components))), *(means for means, _ in parts)]
    return np.vstack(matrices), max((error for _, error in parts), default=0.0)


def _slices(components: Components, rule: Order, stride: int) -> Floats:
    """Every value of an order's columns if they are few, and else every `stride`-th of a spread."""
    factors, column = [components.numeric(p) for p in rule.positions], rule.columns[0]
    ends = np.array([factor.values(np.array(factor.span)) for factor in factors])
    if column.step:
        first, last = np.rint(column.steps(np.array([ends.min(), ends.max()])))
        if last - first < _FEW_VALUES:
            return column.grid(np.arange(first, last + 1))
    spread = np.unique([factor.values(_SLICES) for factor in factors])[::stride]
    atoms = np.array(column.atoms)
    return np.unique(np.r_[spread, ends.ravel(), atoms, np.nextafter(atoms, -np.inf)])


def _sorted_means(
    components: Components, boxes: Boxes, rule: Order, position: int, slices: Floats
) -> tuple[Floats, float]:
    """`partial_sums` for a sorted column x, whose latent cell is u and whose range is low..high.

    With G(t) = P(low <= u <= t, box) - P(x <= t, box), and by parts,

        E[x; box] = E[u; low <= u <= high, box] - high G(high) + the integral of G from low to high.

    The first term is exact, and G is small where few cells change places. It is integrated by the
    trapezoid rule, on the `slices` and at the box's edges, where it may jump.
    """
    column, own = components.columns[position], Pieces(np.arange(boxes.count), boxes.clauses)
    spans, place = [own.ranges(p) for p in rule.positions], rule.positions.index(position)
    low, high, _ = spans[place]
    for first, second in rule.pairs:
        if first == place:
            high = np.minimum(high, np.where(spans[second].missing, np.inf, spans[second].high))
        if second == place:
            low = np.maximum(low, np.where(spans[first].missing, -np.inf, spans[first].low))
    edges = np.array([column.values_within(x.low, x.high) for x in spans]).reshape(-1, boxes.count)
    edges = np.clip(edges, slices[0], slices[-1]).T
    cuts = np.hstack([np.tile(slices, (boxes.count, 1)), edges, _before(column, edges)])
    ends = column.values_within(*np.clip([low, high], slices[0], slices[-1]))
    cuts = np.sort(np.clip(cuts, ends[0][:, None], ends[1][:, None]))
    # Each distinct cut of each box is a box of its own.
    owner, line = np.nonzero(fresh := np.diff(cuts, prepend=-np.inf) > 0)
    every, tops = np.arange(len(owner)), cuts[owner, line]
    under = Ranges.covering(column, every, tops, tops).high

    def cut_down(pieces: Pieces, least: Floats, most: Floats) -> Pieces:
        start, end, _ = pieces.ranges(position)
        start, end = np.maximum(start, least[pieces.owner]), np.minimum(end, most[pieces.owner])
        return pieces.split(np.arange(len(start)), {position: Spans.present(start, end)})

    copies = own.reordered(owner)._replace(owner=every)
    latent, clauses = cut_down(components.pieces(len(owner), copies.clauses), low[owner], under)
    excess = components.products(latent, len(owner), components.terms(clauses))
    kept, clauses = cut_down(copies, low[owner], under)
    excess[kept] -= components.masses(len(kept), clauses)
    # On a grid, each value's G holds for one whole step before it starts to change.
    rising = np.maximum(_before(column, cuts[:, 1:]) - cuts[:, :-1], 0) / 2
    weights = np.column_stack([np.diff(cuts) - rising, -cuts[:, -1]])
    weights[:, 1:] += rising
    excess *= np.bincount(np.cumsum(fresh) - 1, weights.ravel())[:, None]
    inside = cut_down(components.pieces(boxes.count, boxes.clauses), low, high)
    means, error = _latent_means(components, inside, boxes.count, position)
    return means + np.add.reduceat(excess, np.flatnonzero(line == 0), axis=0), error


def _before(column: Column, values: Floats) -> Floats:
    """The greatest value under each of these that the column's grid, or else a float, can take."""
    if column.step:
        return column.grid(np.rint(column.steps(values)) - 1)
    return np.nextafter(values, -np.inf)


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
