"""The log density of a mixture at many rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdl.arrays import Bools, Floats, Ints
from tdl.model import normal
from tdl.model.clauses import Clauses
from tdl.model.components import Factor
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.rules import Lookup
from tdl.model.searching import along
from tdl.threads import blocks, cores, in_parallel

_TABLE_ENTRIES = 16_000_000
_CACHED_ENTRIES = 250_000
_ROWS = 2**17
# The rows times states of one message between nodes.
_MESSAGE_ENTRIES = 200_000
# Logs that are not `exact` may be too high only where they are about as low as this.
_OVERSTATED = -500.0


class _Cells(NamedTuple):
    """A column's `distinct` present cells, and each row's line of their table.

    Line 0 is for a missing cell, and the line after the distinct cells' is `ordinary`.
    """

    factor: Factor
    distinct: Floats
    lines: Ints
    ordinary: Floats | float = 1.0


def log_density(mixture: Mixture, values: Floats) -> Floats:
    """Shape (rows,), at (rows, columns) values. Missing cells are integrated out."""
    with np.errstate(all="ignore"):
        if not normal.worth_compiling(values.size * max(mixture.components.states)):
            return log_density_by_logs(mixture, values)
        parts = [_by_preimages(mixture, values[rows]) for rows in blocks(len(values), _ROWS)]
        logs = np.concatenate([[], *parts])
        lost = np.flatnonzero(~np.isfinite(logs))
        logs[lost] = log_density_by_logs(mixture, values[lost], exact=False)
        lost = lost[logs[lost] < _OVERSTATED]
        logs[lost] = log_density_by_logs(mixture, values[lost])
    return logs


def log_density_by_logs(
    mixture: Mixture,
    values: Floats,
    exact: bool = True,
    within: Mapping[int, Clauses] | None = None,
) -> Floats:
    """The slow way, which never underflows. `within` is as in `Components.log_densities`."""
    logs = np.empty(len(values))
    for rows in blocks(len(values), 4_000_000 // len(mixture.weights)):
        with np.errstate(divide="ignore"):
            each = mixture.components.log_densities(values[rows], exact=exact, within=within)
            each += np.log(mixture.weights)
            top = np.nan_to_num(each.max(axis=1), neginf=0)
            logs[rows] = top + np.log(np.exp(each - top[:, None]).sum(axis=1))
    return logs


def _by_preimages(mixture: Mixture, values: Floats) -> Floats:
    """The sum of the densities of each row's latent rows; not finite where that cannot be had."""
    components = mixture.components
    if not components.rules:
        logs, lost = _by_products(mixture, values)
        return np.where(lost, np.nan, logs)
    owner, latent, totals = np.arange(len(values)), values, np.zeros(len(values))
    for rule in components.rules:
        own, latent = rule.preimages(latent)
        owner = owner[own]
        # A density is a mass per step, also in the columns that have no factor to say so.
        for position in rule.positions if isinstance(rule, Lookup) else rule.derived:
            if step := components.columns[position].step:
                totals[~np.isnan(values[:, position])] -= math.log(step)
    (logs, lost), top = _by_products(mixture, latent), np.full(len(values), -np.inf)
    np.maximum.at(top, owner, logs)
    shares = np.exp(logs - top[owner])
    doubtful = np.bincount(owner, shares * lost, len(values)) > 1e-15
    totals += top + np.log(np.bincount(owner, shares, len(values)))
    return np.where(doubtful, np.nan, totals)


def _by_products(mixture: Mixture, values: Floats) -> tuple[Floats, Bools]:
    """Log densities by compiled sums of products, and where they are only upper bounds.

    That is where a sum is too near the end of the floats.
    """
    components, size = mixture.components, len(values)
    nodes, weights = components.nodes, [mixture.weights, *map(np.ones, components.states[1:])]
    terms = [
        _NodeTerms({p: components.factors[p] for p in node.positions}, own, values)
        for node, own in zip(nodes, weights, strict=True)
    ]
    if sum(own.entries for own in terms) > _TABLE_ENTRIES and size > 1:
        del terms
        first, second = (_by_products(mixture, half) for half in np.array_split(values, 2))
        return np.r_[first[0], second[0]], np.r_[first[1], second[1]]
    tables = [_table(own.tabled, own.states, size) for own in terms]
    logs, lost, order = np.zeros(size), np.zeros(size, bool), None
    tabled = [listed for own in terms for listed in own.tabled]
    if sum(table.size for table, _ in tables) > _CACHED_ENTRIES and tabled:
        # Rows that share lines of a table are taken together, while those are in the cache.
        order = np.argsort(max(tabled, key=lambda listed: len(listed.distinct)).lines)
    # What underflows in a message must be far under any sum that a node above it accepts.
    least, none = 1e-100 if nodes[1:] else 1e-200, np.empty((0, 0))

    def add(part: slice) -> None:
        rows, messages = part if order is None else order[part], dict[int, Floats]()
        for number in reversed(range(len(nodes))):
            each = messages.pop(number, None)
            if each is None:
                each = np.ones((part.stop - part.start, terms[number].states)) if number else none
            sums = terms[number].sums(rows, *tables[number], each)
            logs[rows] += terms[number].logs[rows] + np.log(np.maximum(sums, least))
            lost[rows] |= (faint := sums < least)
            if number:
                node = nodes[number]
                message = np.ascontiguousarray(node.table.expect(each))
                message /= np.maximum(sums, least)[:, None]
                message[faint] = 1
                messages[node.parent] = message * messages.get(node.parent, 1)

    most = max(_MESSAGE_ENTRIES // max(components.states), 16) if nodes[1:] else 2**14
    in_parallel(add, blocks(size, max(min(most, -(-size // (2 * cores()))), 1)))
    return logs, lost


class _NodeTerms:
    """The products of one node's factors at some rows, each state's times its weight.

    A cell without mass of its own enters as a score, and any other is looked up in a table.
    `logs` is the part of each row's log product that the states share, and `sums` leaves out.
    """

    def __init__(self, factors: Mapping[int, Factor], weights: Floats, values: Floats) -> None:
        from tdl.model import loops

        self.states = count = len(weights)
        heights, slopes = np.log(weights), np.ones(len(values))
        reals, self.tabled = list[Numeric](), list[_Cells]()
        self._scores = np.empty((len(factors), len(values)))
        for position, factor in factors.items():
            cells = np.ascontiguousarray(values[:, position])
            if not isinstance(factor, Numeric) or factor.column.step:
                self.tabled.append(_cells(factor, cells))
                continue
            self._scores[len(reals)], slope, listed = _scored(factor, cells)
            # A component is the same if its centre is folded, and then no image is nearer to it.
            reals.append(replace(factor, centres=factor.warp.folded(factor.centres)))
            slopes *= slope
            if listed is None:
                heights += np.log(_peaks(factor))
            else:
                self.tabled.append(listed)
        self._scores = self._scores[: len(reals)]
        self.entries = sum(len(listed.distinct) for listed in self.tabled) * count
        self.logs = heights.max() + np.log(np.where(slopes < 1e-290, np.nan, slopes))
        images = [[image for image in factor.images if image != (1, 0)] for factor in reals]
        widths = np.array([factor.widths for factor in reals]).reshape(-1, count)
        self._gaussians = loops.Gaussians(
            offsets=heights.max() - heights,
            centres=np.array([factor.centres for factor in reals]).reshape(-1, count),
            sharpness=math.sqrt(0.5) / widths,
            starts=np.cumsum([0, *map(len, images)]),
            images=np.array([image for own in images for image in own], float).reshape(-1, 2),
        )

    def sums(self, rows: Ints | slice, table: Floats, lines: Ints, each: Floats) -> Floats:
        """The sum over the states, at these rows. `each` is as in `loops.tabled_sums`."""
        from tdl.model import loops

        points = _at(self._scores, rows)
        total = np.zeros(points.shape[1])
        if self.tabled or len(each):
            loops.tabled_sums(self._gaussians, points, _at(lines, rows), table, each, total)
        else:
            loops.gaussian_sums(self._gaussians, points, total)
        return total


def _at(lines: NDArray[Any], rows: Ints | slice) -> NDArray[Any]:
    return lines[:, rows].copy() if isinstance(rows, slice) else lines.take(rows, axis=1)


def _peaks(factor: Numeric) -> Floats:
    peaks = math.exp(-normal.LOG_ROOT_TWO_PI) / factor.widths
    return np.asarray(peaks if factor.missing is None else peaks * (1 - factor.missing))


def _scored(factor: Numeric, cells: Floats) -> tuple[Floats, Floats, _Cells | None]:
    """Each cell's score and slope, and any that are atoms, missing or out of bounds."""
    column, (z, x) = factor.column, factor.warp.corners
    scores, slopes = along(x, z, cells, sloped=True)
    odd = ~((cells > column.low) & (cells < column.high))
    if len(factor.warp.atoms):
        odd |= np.isin(cells, factor.warp.atoms)
    if not odd.any():
        return scores, slopes, None
    scores[odd], slopes[odd] = np.nan, 1
    listed = _cells(factor, cells[odd])
    lines = np.full(len(cells), len(listed.distinct) + 1)
    lines[odd] = listed.lines
    return scores, slopes, listed._replace(lines=lines, ordinary=_peaks(factor))


def _cells(factor: Factor, cells: Floats) -> _Cells:
    column = factor.column
    if len(cells) and (column.step or not column.numeric):
        # Cells on a short grid are told apart by their steps, which spares a sort.
        steps = np.rint((cells - cells.min()) / (column.step or 1.0))
        if steps.max() < 4 * len(cells):
            slot = steps.astype(np.intp)
            held = np.full(int(steps.max()) + 1, np.nan)
            held[slot] = cells
            if (held[slot] == cells).all():
                used = ~np.isnan(held)
                return _Cells(factor, held[used], np.cumsum(used)[slot])
    distinct, line = np.unique(cells, return_inverse=True)
    present = ~np.isnan(distinct)
    return _Cells(factor, distinct[present], (line + 1) * present[line])


def _table(tabled: list[_Cells], count: int, size: int) -> tuple[Floats, Ints]:
    """Every component's density at each distinct cell, and each row's lines of that table."""
    starts = np.cumsum([0, *(len(listed.distinct) + 2 for listed in tabled)])
    table = np.ones((max(starts[-1], 1), count))
    lines = np.zeros((max(len(tabled) + len(tabled) % 2, 2), size), np.uint32)
    jobs = []
    for place, (factor, distinct, line, ordinary) in enumerate(tabled):
        lines[place] = line + starts[place]
        own = table[starts[place] : starts[place + 1]]
        own[-1] = ordinary
        jobs += [(factor, distinct[p], own[1:][p]) for p in blocks(len(distinct), 200_000 // count)]
    in_parallel(lambda job: np.copyto(job[2], job[0].densities(job[1])), jobs)
    return table, lines
