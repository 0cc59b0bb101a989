"""Quantiles of one column within each of a batch of unions of boxes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events.boxes import Boxes
from tdl.model import normal, tree
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Ranges
from tdl.model.level_sets import spans
from tdl.model.mixture import Mixture
from tdl.model.numeric import score_intervals
from tdl.model.rules import Lookup
from tdl.threads import blocks, in_parallel

# Points, and the numbers of the searches that they are for, to the heights there.
Rising: TypeAlias = Callable[[Floats, Ints], Floats]
# Pairs of a box and a state that are searched together.
_PAIRS = 2**19
_ROUNDS = 120
# About how many times a search finds a box's masses.
_USUAL_ROUNDS = 8


def quantiles(
    mixture: Mixture, unions: Boxes, position: int, sign: float, levels: Floats
) -> Floats:
    """The least value of sign * x at which its distribution function reaches each union's level.

    Every union has mass, and x is present in it.
    """
    rule, states = mixture.components.rule(position), max(mixture.components.states)
    normal.worth_compiling(unions.count * states * _USUAL_ROUNDS)
    states = max(states, len(rule.combinations)) if isinstance(rule, Lookup) else states
    search = _by_keys if isinstance(rule, Lookup) else _by_values if rule else _by_scores

    def some(part: slice) -> Floats:
        own = unions.functions(np.arange(part.start, part.stop))
        return search(mixture, own, position, sign, levels[part])

    parts = blocks(len(unions), _PAIRS * len(unions) // max(unions.count * states, 1))
    return np.concatenate([[], *in_parallel(some, parts)])


def _by_scores(
    mixture: Mixture, unions: Boxes, position: int, sign: float, levels: Floats
) -> Floats:
    """The search is over a plain column's scores, where the distribution function has no jumps."""
    factor = mixture.components.numeric(position)
    owner, start, end, joint = _joint(mixture, unions, position)
    starts = np.searchsorted(owner, np.arange(len(unions) + 1))

    def mass(limits: Floats, which: Ints) -> Floats:
        search, line = spans(starts[which], starts[which + 1])
        cuts = np.clip(sign * limits[search], start[line], end[line])
        masses = factor.score_masses(*((start[line], cuts) if sign > 0 else (cuts, end[line])))
        return np.bincount(search, np.vecdot(masses, joint[line]), len(which)).astype(float)

    def settled(low: Floats, high: Floats) -> Bools:
        values = factor.values(sign * np.array([low, high]))
        return np.asarray(values[0] == values[1])

    ends = np.sort(sign * np.clip([start, end], *factor.span), axis=0)
    low, high = np.minimum.reduceat(ends[0], starts[:-1]), np.maximum.reduceat(ends[1], starts[:-1])
    # The search starts on either side of the quantile of a logistic with the states' moments.
    centres = sign * factor.warp.folded(factor.centres)
    powers = np.column_stack([np.ones(len(centres)), centres, centres**2 + factor.widths**2])
    sums = np.add.reduceat(joint @ powers, starts[:-1]).T
    mean = sums[1] / sums[0]
    spread = np.sqrt(np.maximum(sums[2] / sums[0] - mean**2, 0))
    guesses = [mean + spread * (0.55 * _logit(levels) + side) for side in (-0.25, 0.25)]
    return sign * factor.values(sign * invert(mass, levels, low, high, settled, guesses))


def _joint(mixture: Mixture, unions: Boxes, position: int) -> tuple[Ints, Floats, Floats, Floats]:
    """Each distinct (union, start, end) of the column's scores, and the rest's mass by state."""
    components, found = mixture.components, []
    factor, home = components.numeric(position), components.homes[position]
    for run in unions.runs(components):
        pieces = components.pieces(run.stop - run.start, unions.between(run).clauses)
        terms = components.terms({p: own for p, own in pieces.clauses.items() if p != position})
        joint = tree.outside(components.nodes, terms, mixture.weights, len(pieces.owner), home)
        scores = score_intervals(factor.column, factor.warp, *pieces.ranges(position)[:2])
        found.append(_merged(np.array([unions.owner[run][pieces.owner], *scores]), joint))
    keys, joints = zip(*found, strict=True)
    (owner, start, end), joint = _merged(np.hstack(keys), np.vstack(joints))
    return owner.astype(int), start, end, joint


def _merged(keys: Floats, lines: Floats) -> tuple[Floats, Floats]:
    """The distinct columns of `keys`, whose first row never falls, each with its lines' sum."""
    if np.diff(keys[0]).all():
        return keys, lines
    keys = keys[:, order := np.lexsort(keys[::-1])]
    heads = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
    return keys[:, heads], np.add.reduceat(lines[order], heads)


def _by_keys(mixture: Mixture, unions: Boxes, position: int, sign: float, levels: Floats) -> Floats:
    """For a column of a lookup, which needs no search: the keys' masses are added up in order."""
    components, rule = mixture.components, cast(Lookup, mixture.components.rule(position))
    source, values = rule.positions[0], sign * rule.combinations[:, rule.positions.index(position)]
    key, home = cast(Categorical, components.factors[source]), components.homes[source]
    states, masses = key.masses if key.index is None else key.masses[:, key.index], []
    for run in unions.runs(components):
        owner, clauses = components.pieces(run.stop - run.start, unions.between(run).clauses)
        terms = components.terms({p: own for p, own in clauses.items() if p != source})
        joint = tree.outside(components.nodes, terms, mixture.weights, len(owner), home) @ states.T
        if isinstance(own := clauses.get(source), Choices):
            joint[own.box] *= own.chosen
        masses.append(_merged(unions.owner[run][owner][None] * 1.0, joint))
    keys, joints = zip(*masses, strict=True)
    order = np.argsort(values)
    running = np.cumsum(_merged(np.hstack(keys), np.vstack(joints))[1][:, order], axis=1)
    short = running < running[:, -1:] * (levels * (1 - 1e-12))[:, None]
    return np.asarray(values[order][short.sum(axis=1)])


def _by_values(
    mixture: Mixture, unions: Boxes, position: int, sign: float, levels: Floats
) -> Floats:
    """For a sorted column or a total: a search over its values, or over its grid's positions."""
    components, column = mixture.components, mixture.columns[position]
    rule, ranked = components.rule(position), bool(column.step)
    assert rule is not None
    factors = [components.numeric(p) for p in rule.positions if p in components.homes]
    values = np.array([factor.values(np.array(factor.span)) for factor in factors])
    values = np.r_[values.ravel(), values.sum(axis=0)]
    values = sign * (np.rint(column.steps(values)) if ranked else values)
    first, last = float(values.min()) - ranked, float(values.max())

    def value(points: Floats) -> Floats:
        return sign * column.grid(sign * np.floor(points)) if ranked else points

    def mass(points: Floats, which: Ints) -> Floats:
        own = unions.functions(which)
        ends = np.sort(
            sign * np.array([np.full(own.count, -math.inf), value(points)[own.owner]]), 0
        )
        under = Ranges.covering(column, np.arange(own.count), *ends)
        own = own.paired(replace(own, clauses={position: under}))
        return own.closed_form(components) @ mixture.weights

    def settled(low: Floats, high: Floats) -> Bools:
        return np.asarray((np.floor(high) - np.floor(low) <= 1) & ranked)

    low, high = np.full((2, len(levels)), [[first], [last]])
    found = value(invert(mass, levels, low, high, settled))
    for atom in () if ranked else sign * np.array(column.atoms):
        found[np.abs(found - atom) <= 1e-12 * (last - first)] = atom
    return found


def invert(
    rising: Rising,
    levels: Floats,
    low: Floats,
    high: Floats,
    settled: Callable[[Floats, Floats], Bools] | None = None,
    guesses: Sequence[Floats] = (),
) -> Floats:
    """For each search, the first point at which `rising` reaches a level of its height at `high`.

    The height is 0 under `low`. A search also ends once its bracket is `settled`. The method is
    Chandrupatla's (1997), on the log odds, which are nearly straight for a bell-shaped density.

    >>> invert(lambda x, _: x**2, np.array([0.25]), np.zeros(1), np.full(1, 4.0)).round(9)
    array([2.])
    """
    which, found = np.arange(len(levels)), high.copy()
    # A level that is exactly the mass up to some step must give that step, not the next.
    totals, levels, finest = rising(high, which), levels * (1 - 1e-12), 1e-16 * (high - low)
    # Each is (points, residuals): the newest, the other end of the bracket, and the one before.
    odds = _logit(levels)
    a, b = np.array([low, np.minimum(-40 - odds, -1)]), np.array([high, 40 - odds])
    share = np.full(len(which), 0.5)
    for turn in range(_ROUNDS):
        if turn < len(guesses):
            share = (guesses[turn][which] - a[0]) / (b[0] - a[0])
            share = np.where((share > 0) & (share < 1), share, 0.5)
        points = a[0] + share * (b[0] - a[0])
        heights, level = rising(points, which) / totals[which], levels[which]
        size = np.maximum(np.abs(_logit(heights) - odds[which]), 1e-300)
        newest = np.array([points, np.where(heights >= level, size, -size)])
        same = (newest[1] > 0) == (a[1] > 0)
        a, b, c = newest, np.where(same, b, a), np.where(same, a, b)
        low, high = np.minimum(a[0], b[0]), np.maximum(a[0], b[0])
        hit = np.abs(heights - level) <= 1e-13 * level
        found[which] = np.where(hit, points, high)
        least = np.maximum(finest[which], 4e-16 * np.abs(high))
        going = ~(hit | (high - low <= least) | (settled(low, high) if settled else False))
        if not going.any():
            break
        which, a, b, c = which[going], a[:, going], b[:, going], c[:, going]
        margin = 0.5 * least[going] / (high - low)[going]
        share = np.clip(_interpolated(a, b, c), margin, 1 - margin)
    return found


def _interpolated(a: Floats, b: Floats, c: Floats) -> Floats:
    """How far from a to b the inverse parabola has its root, or a half where it is unsafe."""
    with np.errstate(all="ignore"):
        xi, phi = (a - b) / (c - b)
        share = a[1] / (b[1] - a[1]) * c[1] / (b[1] - c[1])
        share += (c[0] - a[0]) / (b[0] - a[0]) * a[1] / (c[1] - a[1]) * b[1] / (c[1] - b[1])
        return np.where((phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi), share, 0.5)


def _logit(shares: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.clip(np.log(shares / np.maximum(1 - shares, 0)), -700, 39))
