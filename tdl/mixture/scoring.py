"""The log density of a mixture at many rows."""

import math
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.mixture import normal
from tdl.mixture.components import Factor, Mixture
from tdl.mixture.numeric import Numeric
from tdl.mixture.warp import along
from tdl.threads import blocks, cores, in_parallel

_TABLE_ENTRIES = 16_000_000
_CACHED_ENTRIES = 250_000
_ROWS = 2**17


class _Lookup(NamedTuple):
    """A column's `distinct` present cells, and each row's line: 0 if it has none of them."""

    factor: Factor
    distinct: Floats
    lines: Ints


def log_density(mixture: Mixture, values: Floats) -> Floats:
    """One number a row. Missing cells are integrated out."""
    with np.errstate(all="ignore"):
        if not normal.worth_compiling(values.size * len(mixture.weights)):
            return log_density_by_logs(mixture, values)
        parts = [_by_products(mixture, values[rows]) for rows in blocks(len(values), _ROWS)]
        logs = np.concatenate([[], *parts])
        lost = np.flatnonzero(~np.isfinite(logs))
        logs[lost] = log_density_by_logs(mixture, values[lost])
    return logs


def log_density_by_logs(mixture: Mixture, values: Floats) -> Floats:
    """The slow way, which never underflows."""
    logs = np.empty(len(values))
    for rows in blocks(len(values), 4_000_000 // len(mixture.weights)):
        with np.errstate(divide="ignore"):
            each = mixture.components.log_densities(values[rows], exact=True)
            each += np.log(mixture.weights)
            top = np.nan_to_num(each.max(axis=1), neginf=0)
            logs[rows] = top + np.log(np.exp(each - top[:, None]).sum(axis=1))
    return logs


def _by_products(mixture: Mixture, values: Floats) -> Floats:
    """Sums of products in one compiled loop; not finite at a row where they leave the floats.

    A cell whose density is one Gaussian's enters the exponent. Any other is looked up in a table.
    """
    from tdl.mixture import kernels

    size, count = len(values), len(mixture.weights)
    factors = mixture.components.factors
    smooth = {p: f for p, f in enumerate(factors) if isinstance(f, Numeric) and _is_smooth(f)}
    points, slopes = np.empty((len(smooth), size)), np.ones(size)
    heights, lookups = np.log(mixture.weights), []
    ordinary: dict[int, Floats] = {}
    for position, factor in enumerate(factors):
        cells = np.ascontiguousarray(values[:, position])
        if position not in smooth:
            lookups.append(_lookup(factor, cells))
            continue
        own, scores = smooth[position], points[list(smooth).index(position)]
        column, (z, x) = own.column, own.warp.corners
        scores[:], slope = along(x, z, cells)
        peaks = math.exp(-normal.LOG_ROOT_TWO_PI) / own.widths
        peaks = peaks if own.missing is None else peaks * (1 - own.missing)
        odd = ~((cells > column.low) & (cells < column.high))
        if len(own.warp.atoms):
            odd |= np.isin(cells, own.warp.atoms)
        if odd.any():
            scores[odd], slope[odd] = np.nan, 1
            lookup = _lookup(factor, cells[odd])
            lines = np.full(size, len(lookup.distinct) + 1)
            lines[odd], ordinary[len(lookups)] = lookup.lines, peaks
            lookups.append(lookup._replace(lines=lines))
        else:
            heights += np.log(peaks)
        slopes *= slope
    if sum(len(lookup.distinct) for lookup in lookups) * count > _TABLE_ENTRIES and size > 1:
        del points, lookups
        return np.concatenate([_by_products(mixture, half) for half in np.array_split(values, 2)])
    table, table_lines = _table(lookups, ordinary, count, size)
    centres = np.array([f.centres for f in smooth.values()]).reshape(-1, count)
    sharpness = math.sqrt(0.5) / np.array([f.widths for f in smooth.values()]).reshape(-1, count)
    offsets, sums = np.nan_to_num(heights.max() - heights, posinf=1e3), np.zeros(size)

    gaussians, order = (centres, sharpness), np.arange(size)
    if lookups and table.size > _CACHED_ENTRIES:
        # Rows that share lines of the table are taken together, while those are in the cache.
        order = np.argsort(max(lookups, key=lambda lookup: len(lookup.distinct)).lines)

    def add(part: slice) -> None:
        rows, own = order[part], np.zeros(part.stop - part.start)
        if lookups:
            lines = table_lines.take(rows, axis=1)
            kernels.tabled_sums(offsets, points.take(rows, axis=1), *gaussians, lines, table, own)
        else:
            kernels.gaussian_sums(offsets, points[:, part].copy(), *gaussians, own)
        sums[rows] = own

    in_parallel(add, blocks(size, min(4096, -(-size // (2 * cores())))))
    sums[(sums < 1e-200) | (slopes < 1e-290)] = 0
    return np.asarray(heights.max() + np.log(sums) + np.log(slopes))


def _is_smooth(factor: Numeric) -> bool:
    return not factor.column.step and factor.images == [(1, 0)]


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


def _table(
    lookups: list[_Lookup], ordinary: dict[int, Floats], count: int, size: int
) -> tuple[Floats, Ints]:
    """Every component's density at each distinct cell, and each row's lines of that table.

    A lookup's lines are ones for a missing cell, its distinct cells, then any `ordinary` line.
    """
    starts = np.cumsum([0, *(len(lookup.distinct) + 2 for lookup in lookups)])
    table = np.empty((starts[-1], count))
    lines = np.zeros((len(lookups) + len(lookups) % 2, size), np.uint32)
    jobs = []
    for place, (factor, distinct, line) in enumerate(lookups):
        lines[place] = line + starts[place]
        own = table[starts[place] : starts[place + 1]]
        own[0], own[-1] = 1, ordinary.get(place, 1)
        jobs += [(factor, distinct[p], own[1:][p]) for p in blocks(len(distinct), 200_000 // count)]
    in_parallel(lambda job: np.copyto(job[2], job[0].densities(job[1])), jobs)
    return table, lines
