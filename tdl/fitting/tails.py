"""Carrying a fitted column's tail on past its last rows, where the rows show that it is heavy.

Beyond the last few rows, the warp is redrawn so that the model's tail is a generalised Pareto's,
fitted to the outer rows. Its scale gives way as far as is needed to keep the column's mean.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.partial_means import partial_means_of
from tdl.model.warp import Warp
from tdl.table.table import Table

_LEAST_ROWS, _REDRAWN_ROWS = 200, 8
# Under the first shape, a tail is about exponential and is left. Near 1 it would have no mean.
_LIGHT, _HEAVIEST = 0.1, 0.75
# The last rows must be as far out as the shape says, within this factor: else they are strays.
_STRAY = 3.0
# The knots, by the share of the redrawn tail that lies beyond each.
_BEYOND = np.array([1, 0.5, 0.2, 0.06, 0.015, 3e-3, 3e-4, 3e-5, 1e-6])
# The mean may be off by this many of its standard errors.
_SLACK = 0.15
_SCORE_UNITS = 4096


class Tail(NamedTuple):
    """The share of a column that lies in a tail, and that tail's generalised Pareto parameters.

    Under `least_scale`, it would add less to the mean than the rows in it do.
    """

    mass: float
    shape: float
    scale: float
    least_scale: float


def with_tails(mixture: Mixture, table: Table) -> Mixture:
    """Each open end of a column that is in no rule may be carried on."""
    components, factors = mixture.components, list(mixture.components.factors)
    for position, factor in enumerate(components.factors):
        if not isinstance(factor, Numeric) or components.rule(position) or factor.column.dated:
            continue
        present = ~np.isnan(table.values[:, position])
        cells, shares = (
            table.values[present, position],
            mixture.shares()[components.homes[position]],
        )
        for way, bound in ((-1, factor.column.low), (1, factor.column.high)):
            if math.isinf(bound) and (tail := heavy_tail(np.sort(way * cells))):
                mean = float(np.average(cells, weights=table.shares[present]))
                slack = _SLACK * float(cells.std()) / math.sqrt(len(cells))
                factor = _redrawn(factor, shares, way, tail, mean, slack)
        factors[position] = factor
    return replace(mixture, components=replace(components, factors=tuple(factors)))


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
        knots = np.hstack([kept, [scores, np.round(start + scale * rises, digits)]])[
            :, ::way
        ].copy()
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
