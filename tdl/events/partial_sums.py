"""E[x; the row is in a box] under each component, for a plain column or one of a rule."""

from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Ranges
from tdl.model.components import Components
from tdl.model.numeric import Numeric, score_intervals
from tdl.model.partial_means import PartialMeans, partial_means_of
from tdl.model.pieces import Pieces, Spans
from tdl.model.rules import Lookup, Order, Sum
from tdl.model.tree import Term
from tdl.schema.columns import Column
from tdl.threads import in_parallel

# Each column of an `Order` is sliced at so many of its usual scores, unless it has this few values.
_SLICES, _FEW_VALUES = 128, 256
# It is also sliced at these distances beyond those scores, where a heavy tail rises steeply.
_BEYOND = np.cumsum(0.15 * 1.25 ** np.arange(16))
_WHOLE: WeakKeyDictionary[Components, dict[object, tuple[Floats, float]]] = WeakKeyDictionary()


def partial_sums(
    components: Components, boxes: Boxes, position: int, stride: int = 1
) -> tuple[Floats, float]:
    """Shape (boxes, components), where x is present in each box; and the error of a fine grid.

    A sorted column is sliced at every `stride`-th of the usual places.
    """
    if isinstance(rule := components.rule(position), Order):
        if len({components.homes[p] for p in rule.positions}) == 1:
            return _sorted_in_one_node(components, boxes, rule, position, stride)
        return _sorted_sums(components, boxes, rule, position, stride)
    matrix = np.zeros((boxes.count, len(components)))
    added = rule.positions[:2] if isinstance(rule, Sum) and position in rule.derived else [position]
    for run in boxes.runs(components):
        own = boxes.between(run)
        pieces = components.pieces(own.count, own.clauses)
        for latent in added:
            matrix[run] += latent_means(components, pieces, own.count, {latent: 1}, {})
    plain = () if isinstance(rule, Lookup) else added
    return matrix, sum(partial_means_of(components.numeric(p)).error for p in plain)


def latent_means(
    components: Components,
    pieces: Pieces,
    count: int,
    powers: Mapping[int, int],
    origins: Mapping[int, float],
) -> Floats:
    """The same for a product of powers of latent cells, each less any origin that it has.

    Their factors' terms become partial means in place of masses.
    """
    every, means = np.arange(len(pieces.owner)), {}
    for position, power in powers.items():
        if not isinstance(components.rule(position), Lookup):
            partial = partial_means_of(
                components.numeric(position), power, origins.get(position, 0)
            )
            means[position] = _within_ranges(
                partial, components.numeric(position), pieces, position
            )
    for rule in components.rules:
        if isinstance(rule, Lookup) and powers.keys() & set(rule.positions):
            cells = rule.combinations - [origins.get(p, 0.0) for p in rule.positions]
            cells = np.nan_to_num(cells) ** [powers.get(p, 0) for p in rule.positions]
            values, key = cells.prod(axis=1)[None], components.factors[rule.positions[0]]
            if isinstance(own := pieces.clauses.get(rule.positions[0]), Choices):
                values = values.repeat(len(every), axis=0)
                values[own.box] *= own.chosen
            assert isinstance(key, Categorical)
            means[rule.positions[0]] = key.expect(values)
    terms = components.terms({p: own for p, own in pieces.clauses.items() if p not in means})
    terms |= {position: Term(every, values) for position, values in means.items()}
    return components.products(pieces.owner, count, terms)


def _within_ranges(partial: PartialMeans, factor: Numeric, pieces: Pieces, position: int) -> Floats:
    """A line for each piece, or one for all if they have the same range."""
    if position not in pieces.clauses or not len(pieces.owner):
        return partial.whole
    low, high, _ = pieces.ranges(position)
    if (low == low[0]).all() and (high == high[0]).all():
        low, high = low[:1], high[:1]
    return partial.means(*score_intervals(factor.column, factor.warp, low, high))


def _sorted_in_one_node(
    components: Components, boxes: Boxes, rule: Order, position: int, stride: int
) -> tuple[Floats, float]:
    """An order within one node is one term of it, found once for each distinct set of ranges."""
    spans = list(map(Pieces(np.arange(boxes.count), boxes.clauses).ranges, rule.positions))
    keys = np.column_stack([part for own in spans for part in own])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    places, distinct = range(len(rule.positions)), boxes.take(first).clauses
    own = replace(rule, positions=tuple(places))
    node = Components(tuple(components.factors[p] for p in rule.positions), rules=(own,))
    ranges = {place: distinct[p] for place, p in enumerate(rule.positions) if p in distinct}
    place = rule.positions.index(position)
    # A mean over the whole of the columns is asked for again and again, so it is remembered.
    whole = len(first) == 1 and all(np.isinf([x.low, x.high]).all() for x in spans)
    known = _WHOLE.setdefault(components, {}) if whole else {}
    if (key := (position, stride, keys[first].tobytes())) not in known:
        known[key] = _sorted_sums(node, Boxes(len(first), ranges), own, place, stride)
    means, error = known[key]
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
    spread = np.unique([factor.values(_scores(factor)) for factor in factors])[::stride]
    atoms = np.array(column.atoms)
    return np.unique(np.r_[spread, ends.ravel(), atoms, np.nextafter(atoms, -np.inf)])


def _scores(factor: Numeric) -> Floats:
    low, high = factor.warp.usual
    scores = np.r_[low - _BEYOND, np.linspace(low, high, _SLICES), high + _BEYOND]
    return np.asarray(np.clip(scores, *factor.span))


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
    means = latent_means(components, inside, boxes.count, {position: 1}, {})
    error = partial_means_of(components.numeric(position)).error
    return means + np.add.reduceat(excess, np.flatnonzero(line == 0), axis=0), error


def _before(column: Column, values: Floats) -> Floats:
    """The greatest value under each of these that the column's grid, or else a float, can take."""
    if column.step:
        return column.grid(np.rint(column.steps(values)) - 1)
    return np.nextafter(values, -np.inf)
