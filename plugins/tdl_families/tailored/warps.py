"""Fitting a column's warp, so that its latent scores are close to one standard Gaussian."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from tdl.api import Bools, Floats, Table, Warp, location_and_scale
from tdl_families.tailored.empirical_cdf import empirical_cdf
from tdl_families.tailored.frame import FARTHEST
from tdl_families.tailored.settings import Settings

# Scores of a half-Gaussian, and of a uniform, are stretched to a spread of about 1.
_HALF, _FLAT = 1.6, 3.5
_POLISHES = 3
_MANY_SPIKES = 100
# The scores that are added on each side of an empty stretch, and the farthest that they may lead.
_MARGIN, _REACH = 0.5, FARTHEST - 1
# Scores that are whole in such a unit are short to save.
_SCORE_UNITS = 4096
# Rows thin out before a bound if under this share lie within a quarter of the way to the quartile.
# Evenly spread rows would have twice that.
_THIN = 1 / 32
# An open tail rises in one score by at most so many times the way from its end to the quartile.
_QUARTILES = 30
# A mirror is at most the last of these scores beyond the rows.
_UNREACHED = np.array([12.0, 24.0, 25.0])


class WarpFitter:
    """The warps of one numeric column, at any tolerance."""

    def __init__(
        self, table: Table, position: int, spikes: int = Settings.least_spikes, weekly: bool = False
    ) -> None:
        self._declared = table.columns[position]
        table = _without_thin_bounds(table, position)
        self._table, self._position, self._column = table, position, table.columns[position]
        self._points = empirical_cdf(table, position, spikes, weekly)
        # Scores need be no finer than a small part of the sampling noise.
        self._units = min(_SCORE_UNITS, 2 ** math.ceil(5 + math.log2(table.observations) / 2))
        if (knots := np.count_nonzero(self._points.spikes)) > _MANY_SPIKES:
            self._units = 10 ** math.ceil(math.log10(30 * knots))

    @property
    def noise(self) -> float:
        """A tolerance that leaves sampling noise unfitted.

        It is lower the more the values repeat, since steps between those are seldom noise.
        """
        return float(0.15 / self._table.observations * 0.03**self._points.tied)

    def fit(self, tolerance: float, tails: bool = False) -> Warp:
        """The warp that suits the rows, carried on to the bounds that they thin out before.

        With `tails`, an open end runs on at least as steeply as the straight warp would, so that
        rows which happen to crowd that end do not make values beyond them all but impossible.
        """
        warp, declared, near = self._fitted(tolerance), self._declared, self._column
        for way, bound in ((-1, near.low), (1, near.high)):
            if tails and warp.smooth and math.isinf(bound):
                warp = _steepened(warp, way, self._tail_slope(way))
        for way, bound, used in ((-1, declared.low, near.low), (1, declared.high, near.high)):
            if bound != used:
                warp = _extended(warp, way, bound)
        return warp

    def _fitted(self, tolerance: float) -> Warp:
        """Knots are added until no stretch between two has a squared error over `tolerance`.

        The error is that of asin(sqrt(share)), whose sampling noise is the same everywhere,
        summed over the stretch's share of the rows. A straight line is kept if it will do.
        """
        column, points = self._column, self._points
        if points.values[0] == points.values[-1]:
            return Warp(np.array([0.0, 1.0]), points.values[[0, -1]])
        spikes = points.spikes & math.isfinite(tolerance)
        if not (column.atoms or any(points.mirrored) or spikes.any()):
            line = self._line()
            if self._misfit(line) ** 2 @ points.weights <= tolerance:
                return line
        chosen = points.fixed | spikes
        scores = self._scores(points.shares)
        while True:
            errors = np.where(chosen, 0, self._misfit(self._through(chosen, scores)) ** 2)
            stretch = np.cumsum(chosen)
            totals = np.bincount(stretch, errors * points.weights)
            ranked = np.argsort(-errors)
            worst = ranked[np.unique(stretch[ranked], return_index=True)[1]]
            worst = worst[(totals[stretch[worst]] > tolerance) & ~chosen[worst]]
            if not len(worst):
                break
            chosen[worst] = True
        # Clusters are moved apart in score, so that one's states do not spill into the other.
        apart = (
            _MARGIN * math.isfinite(tolerance) * np.cumsum(np.isin(points.values, points.margins))
        )
        low, high = points.mirrored
        # A lone mirror stays at score 0, and scores from it are stretched.
        apart = _HALF * (apart - high * apart[-1]) if low != high else apart - apart[-1] / 2
        scores = self._polished(chosen, scores) + apart
        # Many clusters would lie beyond the scores that a state can reach.
        squeeze = min(_REACH / np.abs(scores[chosen]).max(), 1) if apart.any() else 1
        warp = self._through(chosen, squeeze * scores)
        if column.step:
            return warp
        exact = np.isin(warp.values, [column.low, column.high, *column.atoms])
        return Warp(warp.scores, _shortened(warp.values, exact), warp.mirrored, smooth=True)

    def _tail_slope(self, way: int) -> float:
        """The column's deviation, unless the rows at this end are on a far smaller scale."""
        points, slope = self._points, float(np.diff(self._line().values)[0])
        quartile = np.interp(0.5 + way / 4, points.shares, points.values)
        return min(slope, float(_QUARTILES * abs(points.values[-(way > 0)] - quartile)) or slope)

    def _line(self) -> Warp:
        column = self._column
        centre, scale = location_and_scale(self._table, self._position)
        if column.step:
            centre, scale = (centre - column.origin) / column.step, scale / column.step
        digits = 3 - math.floor(math.log10(scale))
        ends = [round(centre, digits), round(centre + scale, digits)]
        return Warp(np.array([0.0, 1.0]), np.array(ends))

    def _through(self, chosen: Bools, scores: Floats) -> Warp:
        """Scores are put on a grid, which makes them short to save, and made to rise strictly."""
        rank = np.arange(chosen.sum())
        rising = np.maximum.accumulate(np.rint(scores[chosen] * self._units) - rank) + rank
        points = self._points
        return Warp(rising / self._units, points.values[chosen], points.mirrored, smooth=True)

    def _polished(self, chosen: Bools, scores: Floats) -> Floats:
        """Knots lie where the error was worst; moving them toward least squares does better."""
        points, moved = self._points, scores.copy()
        knots = np.flatnonzero(chosen)
        left = np.clip(np.cumsum(chosen) - 1, 0, len(knots) - 2)
        start, end = scores[knots[left]], scores[knots[left + 1]]
        along = np.clip((scores - start) / np.maximum(end - start, 1e-12), 0, 1)

        def gathered(terms: Floats) -> Floats:
            each = terms * points.weights
            own = np.bincount(left, each * (1 - along), len(knots))
            return np.asarray(own + np.bincount(left + 1, each * along, len(knots)), float)

        gaps = np.diff(scores[knots])
        room = (
            0.4
            * np.minimum(np.r_[0, gaps], np.r_[gaps, 0])
            * ~(points.fixed | points.spikes)[knots]
        )
        for _ in range(_POLISHES):
            fitted = self._through(chosen, moved).to_scores(points.values, "right")
            residuals = np.where(points.fixed, 0, scores - np.clip(fitted, -9, 9))
            step = gathered(residuals) / np.maximum(gathered(np.ones(len(scores))), 1e-300)
            moved[knots] = scores[knots] + np.clip(moved[knots] + step - scores[knots], -room, room)
        return moved

    def _misfit(self, warp: Warp) -> Floats:
        points = self._points
        fitted = self._shares(warp.to_scores(points.values, "right"))
        return np.asarray(np.arcsin(np.sqrt(fitted)) - np.arcsin(np.sqrt(points.shares)))

    def _scores(self, shares: Floats) -> Floats:
        """The quantiles of a Gaussian, or of what one becomes when it is folded."""
        low, high = self._points.mirrored
        if low and high:
            return _FLAT * (shares - 0.5)
        return np.asarray(_HALF * ndtri((low + shares) / 2) if low or high else ndtri(shares))

    def _shares(self, scores: Floats) -> Floats:
        """The inverse of `_scores`."""
        low, high = self._points.mirrored
        if low and high:
            return np.asarray(np.clip(scores / _FLAT + 0.5, 0, 1))
        shares = 2 * ndtr(scores / _HALF) - low if low or high else ndtr(scores)
        return np.asarray(np.clip(shares, 0, 1))


def _without_thin_bounds(table: Table, position: int) -> Table:
    """Without the bounds that the rows thin out before, which leave a tail like an open end's."""
    column, cells = table.columns[position], table.values[:, position]
    least, most = np.fmin.reduce(cells), np.fmax.reduce(cells)
    if column.step or not least < most:
        return table
    shares, columns = table.shares[~np.isnan(cells)], list(table.columns)
    cells = cells[~np.isnan(cells)]

    def kept(bound: float, nearest: float, endless: float) -> float:
        if math.isinf(bound) or bound == nearest:
            return bound
        distances = np.abs(cells - bound)
        quartile = np.quantile(distances, 0.25, weights=shares, method="inverted_cdf")
        near = shares @ (distances < quartile / 4) / shares.sum()
        return endless if near < _THIN else bound

    low, high = kept(column.low, least, -math.inf), kept(column.high, most, math.inf)
    columns[position] = replace(column, low=low, high=high)
    return replace(table, columns=tuple(columns))


def _steepened(warp: Warp, way: int, slope: float) -> Warp:
    """With a tail of this slope, then of thrice it, down (-1) or up (1), if its own is gentler."""
    scores, values = warp.scores[::way], warp.values[::way]
    if (values[-1] - values[-2]) / (scores[-1] - scores[-2]) >= slope:
        return warp
    scores = np.r_[scores, scores[-1] + way * np.array([0.5, 1.0])]
    values = np.r_[values, values[-1] + way * slope * np.array([0.5, 2.0])]
    return replace(warp, scores=scores[::way].copy(), values=values[::way].copy())


def _extended(warp: Warp, way: int, bound: float) -> Warp:
    """Straight on downwards (-1) or upwards (1), and then to a mirror on the bound."""
    scores, values = warp.scores[::way], warp.values[::way]
    slope = (values[-1] - values[-2]) / (scores[-1] - scores[-2])
    inside = way * values < way * bound
    scores, values = scores[inside], values[inside]
    if (reach := abs(bound - values[-1]) / slope) > _UNREACHED[-1]:
        steps, ends = _UNREACHED, np.r_[values[-1] + way * slope * _UNREACHED[:-1], bound]
    else:
        steps, ends = np.array([math.ceil(64 * max(reach, _MARGIN)) / 64]), np.array([bound])
    scores, values = np.r_[scores, scores[-1] + way * steps][::way], np.r_[values, ends][::way]
    mirrored = (warp.mirrored[0] or way < 0, warp.mirrored[1] or way > 0)
    return Warp(scores.copy(), values.copy(), mirrored, warp.smooth)


def _shortened(values: Floats, exact: Bools) -> Floats:
    """Each knot in as few digits as keep it within a hundredth of the way to its neighbours."""
    gaps = np.diff(values)
    room = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    return np.array(
        [
            value if keep else round(value, 2 - math.floor(math.log10(2 * space)))
            for value, keep, space in zip(values.tolist(), exact, room, strict=True)
        ]
    )
