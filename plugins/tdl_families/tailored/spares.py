"""Spare states, for the few far rows that carry much of a column's mean.

Likelihood leaves such a row in a large state. To give each group its part of the mean, the descent
would hand that whole state to the row's own group. A light and wide state does so at little cost.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri

from tdl.api import Table, location_and_scale
from tdl_families.tailored.settings import Settings
from tdl_families.tailored.tree import Regrouping, Tree, matrix, splitting


class _FarEnd(NamedTuple):
    """A column's lower (-1) or upper (1) end, whose last `rows` lie past the score `edge`."""

    distance: float
    position: int
    way: int
    edge: float
    rows: float


def with_spares(tree: Tree, table: Table, settings: Settings) -> Tree:
    """With a state for each end of a column that has far rows, those that are farthest first."""
    ends = sorted(_far_ends(tree, table, settings), reverse=True)
    each, most = max(settings.min_rows, 2), int(settings.spare_share * sum(tree.states)) + 1
    for _, position, way, edge, rows in ends[:most]:
        node, (centres, widths) = tree.owners[position], tree.gaussians[position]
        sizes = tree.shares[node] * table.repeats.sum()
        reach = np.log(sizes + 1e-300) + log_ndtr(way * (centres - edge) / widths)
        if sizes[host := int(np.argmax(reach))] < 2 * each:
            continue
        tree = _with_copy(tree, node, host, min(rows * each / sizes[host], 0.5))
        own = tree.gaussians[position].copy()
        # For each row that it puts past the edge, it spreads some more among the ordinary ones.
        own[:, -1] = edge + way * settings.spare_width * ndtri(1 / each), settings.spare_width
        tree = replace(tree, gaussians={**tree.gaussians, position: own})
    return tree


def _far_ends(tree: Tree, table: Table, settings: Settings) -> Iterator[_FarEnd]:
    """The distance is from the last row to the last but a few, and the edge is halfway."""
    for position, warp in tree.frame.warps.items():
        present = ~np.isnan(table.values[:, position])
        values, index = np.unique(table.values[present, position], return_inverse=True)
        if (repeats := np.bincount(index, table.repeats[present])).sum() <= 4 * settings.far_rows:
            continue
        column, scale = tree.frame.latent[position], location_and_scale(table, position)[1]
        for way in (-1, 1):
            cells, counts = values[::-way], repeats[::-way]
            inner = cells[np.searchsorted(np.cumsum(counts), settings.far_rows, "right")]
            if (distance := way * (cells[0] - inner) / scale) > settings.far_distance:
                point = cells[:1] / 2 + inner / 2
                edge = warp.to_scores(column.steps(point) if column.step else point, "right")
                rows = counts @ (way * (cells - point) > 0)
                yield _FarEnd(distance, position, way, float(edge[0]), float(rows))


def _with_copy(tree: Tree, node: int, host: int, part: float) -> Tree:
    """With a last state in the node, which takes this `part` of the host's mass."""
    changes, count = [splitting(np.arange(n), n) for n in tree.states], tree.states[node]
    source, parts = np.r_[np.arange(count), host], np.r_[np.ones(count), part]
    parts[host] -= part
    share = matrix(source, np.arange(count + 1), parts, (count, count + 1))
    changes[node] = Regrouping(splitting(source, count).blend, share)
    return tree.regrouped(changes)
