"""The log density of a mixture at many rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model import normal
from tdl.model.clauses import Clauses
from tdl.model.components import Factor
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.warp import along
from tdl.threads import blocks, cores, in_parallel

_TABLE_ENTRIES = 16_000_000
_CACHED_ENTRIES = 250_000
_ROWS = 2**17


class _Lookup(NamedTuple):
    """A column's `distinct` present cells, and each row's line of their table.

    Line 0 is for a missing cell, and the line after the distinct cells' is `ordinary`.
    """

    factor: Factor
    distinct: Floats
    lines: Ints
    ordinary: Floats | float = 1.0


def log_density(mixture: Mixture, values: Floats) -> Floats:
    """One number a row. Missing cells are integrated out."""
    with np.errstate(all="ignore"):
        large = normal.worth_compiling(values.size * len(mixture.weights))
        if not large:
            return log_density_by_logs(mixture, values)
        if not mixture.components.flat:
            return log_density_by_logs(mixture, values, exact=False)
        parts = [_by_products(mixture, values[rows]) for rows in blocks(len(values), _ROWS)]
        logs = np.concatenate([[], *parts])
        lost = np.flatnonzero(~np.isfinite(logs))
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


def _by_products(mixture: Mixture, values: Floats) -> Floats:
    """Sums of products in one compiled loop; not finite at a row where they leave the floats.

    A cell without mass of its own enters as a score. Any other is looked up in a table.
    """
    from tdl.model import loops

    size, count = len(values), len(mixture.weights)
    heights, slopes = np.log(mixture.weights), np.ones(size)
    reals, scores, lookups = [], [], []
    for factor, strided in zip(mixture.components.factors, values.T, strict=True):
        cells = np.ascontiguousarray(strided)
        if not isinstance(factor, Numeric) or factor.column.step:
            lookups.append(_lookup(factor, cells))
            continue
        own, slope, lookup = _scored(factor, cells)
        # A component is the same if its centre is folded, and then no image is nearer to it.
        reals.append(replace(factor, centres=factor.warp.folded(factor.centres)))
        scores.append(own)
        slopes *= slope
        if lookup is None:
            heights += np.log(_peaks(factor))
        else:
            lookups.append(lookup)
    if sum(len(lookup.distinct) for lookup in lookups) * count > _TABLE_ENTRIES and size > 1:
        del scores, lookups
        return np.concatenate([_by_products(mixture, half) for half in np.array_split(values, 2)])
    table, lines = _table(lookups, count, size)
    images = [[image for image in factor.images if image != (1, 0)] for factor in reals]
    gaussians = loops.Gaussians(
        offsets=heights.max() - heights,
        centres=np.array([factor.centres for factor in reals]).reshape(-1, count),
        sharpness=math.sqrt(0.5) / np.array([factor.widths for factor in reals]).reshape(-1, count),
        starts=np.cumsum([0, *map(len, images)]),
        images=np.array([image for own in images for image in own], float).reshape(-1, 2),
    )
    sums, order = np.empty(size), np.arange(size)
    if table.size > _CACHED_ENTRIES:
        # Rows that share lines of the table are taken together, while those are in the cache.
        order = np.argsort(max(lookups, key=lambda lookup: len(lookup.distinct)).lines)

    def add(part: slice) -> None:
        rows, total = order[part], np.zeros(part.stop - part.start)
        points = np.array([own[rows] for own in scores]).reshape(-1, len(rows))
        if lookups:
            loops.tabled_sums(gaussians, points, lines.take(rows, axis=1), table, total)
        else:
            loops.gaussian_sums(gaussians, points, total)
        sums[rows] = total

    in_parallel(add, blocks(size, min(4096, -(-size // (2 * cores())))))
    sums[(sums < 1e-200) | (slopes < 1e-290)] = 0
    return np.asarray(heights.max() + np.log(sums) + np.log(slopes))


def _peaks(factor: Numeric) -> Floats:
    peaks = math.exp(-normal.LOG_ROOT_TWO_PI) / factor.widths
    return np.asarray(peaks if factor.missing is None else peaks * (1 - factor.missing))


def _scored(factor: Numeric, cells: Floats) -> tuple[Floats, Floats, _Lookup | None]:
    """Each cell's score and slope, and a lookup if some are atoms, missing or out of bounds."""
    column, (z, x) = factor.column, factor.warp.corners
    scores, slopes = along(x, z, cells)
    odd = ~((cells > column.low) & (cells < column.high))
    if len(factor.warp.atoms):
        odd |= np.isin(cells, factor.warp.atoms)
    if not odd.any():
        return scores, slopes, None
    scores[odd], slopes[odd] = np.nan, 1
    lookup = _lookup(factor, cells[odd])
    lines = np.full(len(cells), len(lookup.distinct) + 1)
    lines[odd] = lookup.lines
    return scores, slopes, lookup._replace(lines=lines, ordinary=_peaks(factor))


def _lookup(factor: Factor, cells: Floats) -> _Lookup:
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
                return _Lookup(factor, held[used], np.cumsum(used)[slot])
    distinct, line = np.unique(cells, return_inverse=True)
    present = ~np.isnan(distinct)
    return _Lookup(factor, distinct[present], (line + 1) * present[line])


def _table(lookups: list[_Lookup], count: int, size: int) -> tuple[Floats, Ints]:
    """Every component's density at each distinct cell, and each row's lines of that table."""
    starts = np.cumsum([0, *(len(lookup.distinct) + 2 for lookup in lookups)])
    table = np.empty((starts[-1], count))
    lines = np.zeros((len(lookups) + len(lookups) % 2, size), np.uint32)
    jobs = []
    for place, (factor, distinct, line, ordinary) in enumerate(lookups):
        lines[place] = line + starts[place]
        own = table[starts[place] : starts[place + 1]]
        own[0], own[-1] = 1, ordinary
        jobs += [(factor, distinct[p], own[1:][p]) for p in blocks(len(distinct), 200_000 // count)]
    in_parallel(lambda job: np.copyto(job[2], job[0].densities(job[1])), jobs)
    return table, lines
