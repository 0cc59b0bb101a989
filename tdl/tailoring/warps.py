"""Fitting a column's warp, so that its latent scores are close to one standard Gaussian."""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from tdl.arrays import Bools, Floats
from tdl.data.scales import location_and_scale
from tdl.data.table import Table
from tdl.mixture.header import SCORE_UNITS
from tdl.mixture.warp import Warp

_MOST_POINTS = 3000
# Scores of a half-Gaussian, and of a uniform, are stretched to a spread of about 1.
_HALF, _FLAT = 1.6, 3.5


def fit_warp(table: Table, position: int, tolerance: float, most: int) -> Warp:
    """Knots are added, worst place first, until there are `most` or the fit is within tolerance.

    The error is that of asin(sqrt(share)), whose sampling noise is 1 / (2 sqrt(rows)) everywhere.
    """
    column = table.columns[position]
    present = ~np.isnan(table.values[:, position])
    if column.low == column.high or not present.any():
        value = column.low if present.any() else float(np.clip(0, column.low, column.high))
        value = float(np.rint(column.steps(np.array([value]))[0])) if column.step else value
        return Warp(np.array([0.0, 1.0]), np.array([value, value]))
    values, shares, fixed, mirrored = _staircase(table, position)
    scores = _scores(shares, mirrored)
    # Scores lie on a grid, which makes them short to save, and must rise strictly.
    order = np.arange(len(scores))
    scores = np.rint(scores * SCORE_UNITS)

    def misfit(warp: Warp) -> Floats:
        fitted = _shares(warp.to_scores(values, "right"), mirrored)
        return np.where(fixed, 0, np.abs(np.arcsin(np.sqrt(fitted)) - np.arcsin(np.sqrt(shares))))

    if not (column.atoms or any(mirrored)):
        centre, scale = location_and_scale(table, position)
        if column.step:
            centre, scale = (centre - column.origin) / column.step, scale / column.step
        digits = 3 - math.floor(math.log10(scale))
        line = Warp(np.array([0.0, 1.0]), np.round([centre, centre + scale], digits))
        if math.isinf(tolerance) or (len(values) > 8 and misfit(line).max() <= tolerance):
            return line
    chosen = fixed.copy()
    while True:
        rank = order[: chosen.sum()]
        rising = np.maximum.accumulate(scores[chosen] - rank) + rank
        warp = Warp(rising / SCORE_UNITS, values[chosen], mirrored, smooth=True)
        errors = np.where(chosen, 0, misfit(warp))
        ranked = np.argsort(-errors)
        # One knot a round goes between any two, since it changes the errors around it.
        worst = ranked[np.sort(np.unique(np.cumsum(chosen)[ranked], return_index=True)[1])]
        worst = worst[errors[worst] > max(tolerance, errors.max() / 2)][
            : max(most - chosen.sum(), 0)
        ]
        if not len(worst):
            break
        chosen[worst] = True
    if column.step:
        return warp
    exact = np.isin(warp.values, [column.low, column.high, *column.atoms])
    return Warp(warp.scores, _shortened(warp.values, exact), mirrored, smooth=True)


def _staircase(table: Table, position: int) -> tuple[Floats, Floats, Bools, tuple[bool, bool]]:
    """Points (value, share) on the column's distribution function, and which must be knots."""
    column, cells = table.columns[position], table.values[:, position]
    present = ~np.isnan(cells)
    distinct, index = np.unique(
        np.rint(column.steps(cells[present])) if column.step else cells[present],
        return_inverse=True,
    )
    masses = np.bincount(index, table.shares[present])
    masses /= masses.sum()
    atom = np.isin(distinct, column.atoms)
    half = np.where(atom, 0, 0.5) if column.step else np.zeros(len(distinct))
    wide = atom | bool(column.step)
    over = np.cumsum(masses)
    shares = np.where(
        wide[:, None], np.column_stack([over - masses, over]), (over - masses / 2)[:, None]
    )
    values = distinct[:, None] + np.column_stack([-half, half])
    fixed = np.repeat(atom, 2)
    values, shares = values.ravel(), shares.ravel()
    kept = np.r_[True, (np.diff(values) > 0) | (fixed[1:] & fixed[:-1])]
    values, shares, fixed = values[kept], shares[kept], fixed[kept]
    if column.step and len(distinct) > 1:
        values[[0, -1]], shares[[0, -1]] = distinct[[0, -1]], (masses[0] / 2, 1 - masses[-1] / 2)
    # Every stretch between the rows, and each tail, keeps a little mass for values not yet seen.
    unseen = 1 / (present.sum() + 1)
    shares = (1 - unseen) * shares + unseen * (
        0.25 + 0.5 * np.arange(len(shares)) / max(len(shares) - 1, 1)
    )
    mirrored = []
    for end, bound, share in ((0, column.low, 0.0), (-1, column.high, 1.0)):
        on_bound = values[end] == bound
        mirrored.append(
            bool(not column.step and math.isfinite(bound) and not (on_bound and fixed[end]))
        )
        if mirrored[-1] and on_bound:
            shares[end] = share
        elif mirrored[-1] or (not on_bound and (fixed[end] or len(values) == 1)):
            beyond = values[end] + (2 * share - 1) * (float(np.ptp(values)) or 1.0) / 10
            point = (bound, share) if mirrored[-1] else (beyond, (shares[end] + share) / 2)
            place = 0 if end == 0 else len(values)
            values, shares = np.insert(values, place, point[0]), np.insert(shares, place, point[1])
            fixed = np.insert(fixed, place, True)
    fixed[[0, -1]] = True
    # Points between which the share hardly moves are dropped, but not those beside a jump.
    level = np.floor(np.arcsin(np.sqrt(shares)) * _MOST_POINTS / 3)
    change = np.diff(level) != 0
    kept = fixed | np.r_[change, True] | np.r_[True, change]
    return values[kept], shares[kept], fixed[kept], (mirrored[0], mirrored[1])


def _scores(shares: Floats, mirrored: tuple[bool, bool]) -> Floats:
    """The quantiles of a Gaussian, or of what one becomes when it is folded."""
    if all(mirrored):
        return _FLAT * (shares - 0.5)
    if mirrored[0]:
        return np.asarray(_HALF * ndtri((1 + shares) / 2))
    return np.asarray(_HALF * ndtri(shares / 2) if mirrored[1] else ndtri(shares))


def _shares(scores: Floats, mirrored: tuple[bool, bool]) -> Floats:
    """The inverse of `_scores`."""
    if all(mirrored):
        return np.asarray(np.clip(scores / _FLAT + 0.5, 0, 1))
    if any(mirrored):
        return np.asarray(np.clip(2 * ndtr(scores / _HALF) - mirrored[0], 0, 1))
    return np.asarray(ndtr(scores))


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
