"""Carrying a fitted column's tail on past its last rows, where the rows show that it is heavy.

Beyond the last few rows, the warp is redrawn so that the model's tail is a generalised Pareto's,
fitted to the outer rows. Its scale gives way as far as is needed to keep the column's mean.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.partial_means import partial_means_of
from tdl.model.rules import Sum
from tdl.model.warp import Warp
from tdl.table.table import Table

_LEAST_ROWS, _REDRAWN_ROWS, _MOST_CELLS = 200, 8, 1_000_000
# Under the first shape, a tail is about exponential and is left. Near 1 it would have no mean.
_LIGHT, _HEAVIEST = 0.1, 0.75
# The last rows must be as far out as the shape says, within this factor: else they are strays.
_STRAY = 3.0
# The knots, by the share of the redrawn tail that lies beyond each.
_BEYOND = np.array([1, 0.5, 0.2, 0.06, 0.015, 3e-3, 3e-4, 3e-5, 1e-6])
# The mean may be off by this many of its standard errors.
_SLACK = 0.15
_SCORE_UNITS = 4096
# About what a tail's knots take, and the most of a model's size that is kept for them all.
_BYTES, _MOST_BYTES = 40, 0.05


class Tail(NamedTuple):
    """The share of a column that lies in a tail, and that tail's generalised Pareto parameters.

    Under `least_scale`, it would add less to the mean than the rows in it do.
    """

    mass: float
    shape: float
    scale: float
    least_scale: float


def bytes_for_tails(table: Table, size: int) -> int:
    """What a model of this size keeps for its tails."""
    return size and min(_BYTES * len(_heavy_ends(table)), int(_MOST_BYTES * size))


def with_tails(
    mixture: Mixture, table: Table, fits: Callable[[Mixture], bool] = lambda _: True
) -> Mixture:
    """The heaviest tails are carried on first, each if the mixture then still `fits`."""
    shares = mixture.shares()
    for position, way, tail in _heavy_ends(table):
        old, factors = mixture.components, list(mixture.components.factors)
        if not isinstance(factor := factors[position], Numeric):
            continue
        present = ~np.isnan(table.values[:, position])
        cells = table.values[present, position]
        mean = float(np.average(cells, weights=table.shares[present]))
        variance = float(np.average((cells - mean) ** 2, weights=table.shares[present]))
        slack = _SLACK * math.sqrt(variance / table.observations)
        new = _redrawn(factor, shares[old.homes[position]], way, tail, mean, slack)
        factors[position] = new
        rules = tuple(
            Sum.of(rule.positions, rule.columns, new.warp)
            if isinstance(rule, Sum) and rule.positions[0] == position
            else rule
            for rule in old.rules
        )
        longer = replace(mixture, components=replace(old, factors=tuple(factors), rules=rules))
        if new is not factor and fits(longer):
            mixture = longer
    return mixture


def _heavy_ends(table: Table) -> list[tuple[int, int, Tail]]:
    """The position, the way (-1 or 1) and the tail of each open end that has one."""
    found = []
    for position, column in enumerate(table.columns):
        if column.numeric and not column.dated:
            cells = _sorted_cells(table, position)
            for way, bound in ((-1, column.low), (1, column.high)):
                if math.isinf(bound) and (tail := heavy_tail(way * cells[::way])):
                    found.append((position, way, tail))
    return sorted(found, key=lambda end: -end[2].shape)


def _sorted_cells(table: Table, position: int) -> Floats:
    """Weighted cells are repeated or thinned, so that each stands for one observation."""
    cells = table.values[present := ~np.isnan(table.values[:, position]), position]
    if table.weights is None or not len(cells):
        return np.sort(cells)
    running = np.cumsum(table.shares[present][order := np.argsort(cells)])
    most = _MOST_CELLS if table.frequencies else len(cells)
    count = min(math.ceil(table.observations * running[-1]), most)
    picks = np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])
    return np.asarray(cells[order[picks]])


def heavy_tail(cells: Floats) -> Tail | None:
    """The upper tail of rising values, if it is heavy and its last rows belong to it.

    A tail that ends at or under zero is left, since the sign may be a bound.
    """
    last = cells[-_REDRAWN_ROWS - 1 :]
    if len(cells) < _LEAST_ROWS or last[-1] <= 0 or len(np.unique(last)) < _REDRAWN_ROWS - 1:
        return None
    count = min(len(cells) // 5, round(3 * math.sqrt(len(cells))))
    excesses = cells[-count:] - cells[-count - 1]
    if not excesses[count // 4] > 0:
        return None
    shape, scale = _pareto(excesses)
    shape = min(shape, _HEAVIEST)
    scale *= (count / _REDRAWN_ROWS) ** shape
    own = float((last[1:] - last[0]).mean()) * (1 - shape)
    if shape <= _LIGHT or own >= _STRAY * scale:
        return None
    return Tail(_REDRAWN_ROWS / len(cells), shape, scale, min(own, scale))


def _pareto(excesses: Floats) -> tuple[float, float]:
    """A generalised Pareto's shape and scale, by the method of Zhang & Stephens (2009)."""
    count = len(excesses)
    grid = np.arange(tries := 30 + round(math.sqrt(count))) + 0.5
    rates = 1 / excesses[-1] + (1 - np.sqrt(tries / grid)) / (3 * excesses[count // 4])
    shapes = np.log1p(-np.outer(rates, excesses)).mean(axis=1)
    logs = count * (np.log(-rates / shapes) - shapes - 1)
    rate = float(np.average(rates, weights=np.exp(logs - logs.max())))
    shape = float(np.log1p(-rate * excesses).mean())
    return shape, -shape / rate


def _redrawn(
    factor: Numeric, shares: Floats, way: int, tail: Tail, mean: float, slack: float
) -> Numeric:
    """With this tail, downwards (-1) or upwards (1), and within `slack` of the rows' `mean`.

    Where the fit was further from that mean, it need only be no worse.
    """
    old, scores = factor.warp, _scores_beyond(factor, shares, way, tail.mass * _BEYOND)
    inner = way * old.scores < way * scores[0]
    start = float(old.to_values(scores[:1])[0])
    if (way * np.diff(scores)).min() <= 0 or not (old.smooth or old.straight):
        return factor
    kept = np.array([old.scores[inner], old.values[inner]])[:, ::way]
    if old.straight:
        # Knots in line keep the body straight once the warp is smooth.
        body = scores[0] - way * np.array([3.0, 2.0, 1.0, 0.25])
        kept = np.array([body, old.to_values(body)])
    rises = way * (_BEYOND**-tail.shape - 1) / tail.shape / (factor.column.step or 1.0)

    def at(scale: float) -> Numeric:
        digits = 2 - math.floor(math.log10(scale * abs(rises[1])))
        knots = np.hstack([kept, [scores, np.round(start + scale * rises, digits)]])
        knots = knots[:, ::way].copy()
        return replace(factor, warp=Warp(knots[0], knots[1], old.mirrored, smooth=True))

    def error(own: Numeric) -> float:
        present = shares.sum() if own.missing is None else shares @ (1 - own.missing)
        return float(partial_means_of(own).whole[0] @ shares / present - mean)

    if (way * old.atoms >= way * start).any():
        return factor
    # The mean is all but linear in the scale.
    first, allowed = error(at(tail.scale)), max(slack, abs(error(factor)))
    slope = (error(at(2 * tail.scale)) - first) / tail.scale
    scale = tail.scale + (np.clip(first, -allowed, allowed) - first) / slope
    new = at(max(scale, tail.least_scale))
    # Rounding must not have made the knots fall, or made an atom.
    return new if np.count_nonzero(np.diff(new.warp.values) <= 0) == len(old.atoms) else factor


def _scores_beyond(factor: Numeric, shares: Floats, way: int, masses: Floats) -> Floats:
    """The scores beyond which the column has these shares of its present cells."""
    (inner, outer), size = factor.span[::way], len(masses)
    ends = np.array([np.full(size, inner), np.full(size, outer)])
    whole = factor.score_masses(*np.array(factor.span)[:, None])[0] @ shares
    for _ in range(24):
        middle = ends.mean(axis=0)
        beyond = factor.score_masses(*(middle, np.full(size, way * np.inf))[::way]) @ shares
        ends[(beyond < masses * whole).astype(int), np.arange(size)] = middle
    return np.asarray(np.rint(ends[0] * _SCORE_UNITS) / _SCORE_UNITS)
