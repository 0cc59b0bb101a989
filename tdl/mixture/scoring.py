"""The log density of a mixture at many rows."""

import math

import numpy as np
from scipy.special import logsumexp

from tdl.arrays import Floats
from tdl.mixture import normal
from tdl.mixture.components import Mixture
from tdl.mixture.numeric import Numeric, cell_scores
from tdl.threads import blocks, cores, in_parallel

_TABLE_ENTRIES = 16_000_000


def log_density(mixture: Mixture, values: Floats) -> Floats:
    """One number a row. Missing cells are integrated out."""
    if not normal.worth_compiling(values.size * len(mixture.weights)):
        return log_density_by_logs(mixture, values)
    logs = _by_products(mixture, values)
    lost = np.flatnonzero(~np.isfinite(logs))
    logs[lost] = log_density_by_logs(mixture, values[lost])
    return logs


def log_density_by_logs(mixture: Mixture, values: Floats) -> Floats:
    """The slow way, which never underflows."""
    logs = np.empty(len(values))
    for rows in blocks(len(values), 4_000_000 // len(mixture.weights)):
        each = mixture.components.log_densities(values[rows])
        with np.errstate(divide="ignore"):
            logs[rows] = logsumexp(each + np.log(mixture.weights), axis=1)
    return logs


def _by_products(mixture: Mixture, values: Floats) -> Floats:
    """Sums of products in one compiled loop; not finite at a row where they underflow.

    A smooth column enters the exponent. Any other is looked up in a table of its distinct cells.
    """
    from tdl.mixture import kernels

    size, count = len(values), len(mixture.weights)
    smooth: list[tuple[Numeric, Floats]] = []
    tabled = []
    logs = np.zeros(size)
    with np.errstate(divide="ignore"):
        heights = np.log(mixture.weights)
        for factor, cells in zip(mixture.components.factors, values.T, strict=True):
            if isinstance(factor, Numeric) and _smooth(factor) and np.isfinite(cells).all():
                scores, _, scale = cell_scores(factor.column, factor.warp, cells)
                smooth.append((factor, scores))
                logs += np.log(scale)
                heights -= np.log(factor.widths) + normal.LOG_ROOT_TWO_PI
            else:
                tabled.append((factor, *np.unique(cells, return_inverse=True)))
    starts = np.cumsum([0, *(len(distinct) for _, distinct, _ in tabled)])
    if starts[-1] * count > _TABLE_ENTRIES and size > 1:
        return np.concatenate([_by_products(mixture, half) for half in np.array_split(values, 2)])
    table = np.empty((starts[-1], count))
    lines = np.empty((size, len(tabled)), np.int64)
    jobs = []
    for place, (factor, distinct, line) in enumerate(tabled):
        lines[:, place] = line + starts[place]
        present = distinct[~np.isnan(distinct)]
        target = table[starts[place] : starts[place + 1]]
        target[len(present) :] = 1
        jobs += [(factor, present[p], target[p]) for p in blocks(len(present), 100_000 // count)]
    in_parallel(lambda job: np.copyto(job[2], job[0].densities(job[1])), jobs)

    points = np.array([scores for _, scores in smooth]).reshape(-1, size).T.copy()
    centres = np.array([factor.centres for factor, _ in smooth]).reshape(-1, count)
    sharpness = np.array([math.sqrt(0.5) / factor.widths for factor, _ in smooth]).reshape(
        -1, count
    )
    offsets, sums = heights.max() - heights, np.empty(size)
    in_parallel(
        lambda rows: kernels.mixture_sums(
            offsets, points[rows], centres, sharpness, lines[rows], table, sums[rows]
        ),
        blocks(size, -(-size // (4 * cores()))),
    )
    with np.errstate(divide="ignore"):
        return np.asarray(logs + heights.max() + np.log(np.where(sums > 1e-250, sums, 0)))


def _smooth(factor: Numeric) -> bool:
    column = factor.column
    return not (column.step or column.atoms or column.gaps or any(factor.warp.mirrored))
