"""Points on a numeric column's distribution function, among which a warp takes its knots."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tdl.api import Bools, Floats, Table, spiking_steps
from tdl_families.tailored.weeks import daily_masses

_LEVELS = 2500
# A stretch is empty if it is this many times the mean spacing of the rows on either side, and this
# share of the column's range. It then keeps only a little of the mass that a gap between rows has.
_EMPTY, _NEIGHBOURS, _LEAST_RANGE, _KEPT = 12, 8, 0.02, 0.05
# Among values of many magnitudes, it may instead be this share of the way from the least.
_LEAST_RISE = 0.5
# A cluster of so many rows will have states of its own.
_CLUSTER_ROWS = 10
# A tail is long while its share of the absolute deviation is this many times its share of the rows.
# It gets a knot for each such slice of that deviation.
_LONG_TAIL, _MEAN_SLICE = 8, 0.04


@dataclass(frozen=True, eq=False)
class EmpiricalCdf:
    """`values` are in steps on a stepped column, and an atom has two points, under and over it.

    `weights` are the shares of the rows whose ranges end at each point. The `fixed` points are
    the ends and the atoms, and `spikes` are the sides of empty stretches and of grid values
    that stand out, and points of long tails.
    `tied` is the share of the rows that repeat an earlier value. `margins` are the values that end
    the short stretch beyond each cluster's last row, or before its first.
    """

    values: Floats
    shares: Floats
    weights: Floats
    fixed: Bools
    spikes: Bools
    mirrored: tuple[bool, bool]
    tied: float
    margins: Floats


def _empty_stretches(values: Floats, shares: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """From the top down, each stretch that parts clusters: the point after it, and two new points.

    Their values are one spacing in from each side, and their shares leave little between them.
    """
    gaps = np.diff(values)
    wide = gaps > np.minimum(_LEAST_RANGE * np.ptp(values), _LEAST_RISE * (values[1:] - values[0]))
    for at in np.flatnonzero(wide)[::-1].tolist():
        sides = gaps[max(at - _NEIGHBOURS, 0) : at], gaps[at + 1 : at + 1 + _NEIGHBOURS]
        spacings = [float(side.mean()) if len(side) else 0.0 for side in sides]
        # Spacings grow towards the end of any tail, so a last few rows must be very far off.
        apart = min(map(len, sides)) >= 3 or gaps[at] > 0.3 * np.ptp(values)
        if apart and 0 < _EMPTY * max(spacings) < gaps[at]:
            # Beside a vast value, the other rows' spacing would be lost in rounding.
            least = 1e-12 * np.abs(values[at : at + 2])
            under, over = np.maximum([spacing or max(spacings) for spacing in spacings], least)
            levels = (
                shares[at] + (shares[at + 1] - shares[at]) * (1 + _KEPT * np.array([-1, 1])) / 2
            )
            yield at + 1, np.array([values[at] + under, values[at + 1] - over]), levels


def _far_out(values: Floats, weights: Floats) -> Bools:
    """Enough points of a long tail to keep its part of the mean, which shares alone would lose."""
    middle = values[np.searchsorted(np.cumsum(weights), weights.sum() / 2)]
    pulls = weights * (values - middle)
    far = np.zeros(len(values), bool)
    for way in (1, -1):
        # From the outermost point inwards: each slice of the mean that lies in very few rows.
        own, rows = np.maximum(way * pulls, 0)[::-way], np.cumsum(weights[::-way])
        running = np.cumsum(own) / max(np.abs(pulls).sum(), 1e-300)
        ends = np.diff(np.floor(running / _MEAN_SLICE), prepend=0) > 0
        far[::-way] |= ends & (running > _LONG_TAIL * rows / max(weights.sum(), 1e-300))
    return far


def empirical_cdf(table: Table, position: int, most_spikes: int, weekly: bool) -> EmpiricalCdf:
    """With `weekly`, dates that have a weekly pattern get a spike at the end of every day."""
    column, cells = table.columns[position], table.values[:, position]
    present = ~np.isnan(cells)
    cells, weights = cells[present], table.shares[present]
    if not len(cells):
        cells, weights = np.clip([column.origin], column.low, column.high), np.ones(1)
    cells = np.rint(column.steps(cells)) if column.step else cells
    distinct, index = np.unique(cells, return_inverse=True)
    masses = np.bincount(index, weights / weights.sum()).astype(float)
    tied, half = 1 - len(distinct) / len(cells), 0.5 if column.step else 0.0
    spike = np.isin(distinct, spiking_steps(table, position, most_spikes))
    rows = table.observations * present.mean()
    if days := daily_masses(column, distinct, masses, rows) if weekly else None:
        (distinct, masses), half = days, column.period / 14
        spike = np.ones(len(distinct), bool)
    atom = np.isin(distinct, column.atoms) & (not column.step)
    wide, over = atom | bool(column.step), np.cumsum(masses)
    shares = (over - masses / 2)[:, None] + (wide * masses)[:, None] * [-0.5, 0.5]
    values = distinct[:, None] + np.array([-half, half])
    if column.step and (len(distinct) > 1 or column.low == column.high):
        # The end values' ranges run on into the tails.
        for end in (0, -1):
            values[end, end], shares[end, end] = distinct[end], over[end] - masses[end] / 2
    fixed = np.repeat(atom, 2)
    own = np.r_[True, (np.diff(values.ravel()) > 0) | (fixed[1:] & fixed[:-1])]
    point = np.cumsum(own) - 1
    weights = np.bincount(point, np.repeat(masses * ~atom / 2, 2)).astype(float)
    spikes = np.bincount(point, np.repeat(spike, 2)) > 0
    values, shares, fixed = values.ravel()[own], shares.ravel()[own], fixed[own]
    margins: list[float] = []
    for at, places, levels in list(_empty_stretches(values, shares)):
        if min(levels[0], 1 - levels[1]) * len(cells) >= _CLUSTER_ROWS:
            spikes[at - 1 : at + 1] = True
            margins += [places[0], values[at]]
        values, shares = np.insert(values, at, places), np.insert(shares, at, levels)
        weights, fixed = np.insert(weights, at, [0, 0]), np.insert(fixed, at, [False, False])
        spikes = np.insert(spikes, at, [True, True])
    # Every stretch between the rows, and each tail, keeps a little mass for values not yet seen.
    unseen = 1 / (len(cells) + 1)
    shares = (1 - unseen) * shares + unseen * np.linspace(0.25, 0.75, len(shares))
    mirrored, reach = [], (float(np.ptp(values)) or 1.0) / 10
    for end, bound, share in ((0, column.low, 0.0), (-1, column.high, 1.0)):
        on_bound = bool(column.step) or values[end] == bound
        mirror = math.isfinite(bound) and not column.step and not (on_bound and fixed[end])
        mirrored.append(bool(mirror))
        if mirror and on_bound:
            shares[end] = share
        elif mirror or (not on_bound and (fixed[end] or len(values) == 1)):
            place, beyond = len(values) * -end, values[end] + (2 * share - 1) * reach
            values = np.insert(values, place, bound if mirror else beyond)
            shares = np.insert(shares, place, share if mirror else (shares[end] + share) / 2)
            weights = np.insert(weights, place, 0)
            fixed, spikes = np.insert([fixed, spikes], place, False, axis=1)
    fixed[[0, -1]] = True
    spikes |= _far_out(values, weights)
    # Points between which the share hardly moves are merged, but not those beside a jump.
    moves = np.diff(np.floor(np.arcsin(np.sqrt(np.clip(shares, 0, 1))) * _LEVELS)) != 0
    kept = fixed | spikes | np.r_[moves, True] | np.r_[True, moves]
    weights = np.add.reduceat(weights, np.flatnonzero(kept))
    ends = (mirrored[0], mirrored[1])
    return EmpiricalCdf(
        values[kept],
        shares[kept],
        weights,
        fixed[kept],
        spikes[kept],
        ends,
        tied,
        np.array(margins),
    )
