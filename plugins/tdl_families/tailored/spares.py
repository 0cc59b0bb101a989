"""Spare states, for the few far rows that carry much of a column's mean.

Likelihood leaves such a row in a large state. To give each group its part of the mean, the descent
would hand that whole state to the row's own group. A light and wide state does so at little cost.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtri

from tdl.api import Table, location_and_scale
from tdl_families.tailored.settings import Settings
from tdl_families.tailored.tree import Regrouping, Tree, matrix, splitting


def with_spares(tree: Tree, table: Table, settings: Settings) -> Tree:
    """With a state for each end of a column that has far rows, those that are farthest first."""
    ends = sorted(_far_ends(tree, table, settings), reverse=True)
    each = max(settings.min_rows, 2)
    for _, position, way, edge, count in ends[: int(settings.spare_share * sum(tree.states)) + 1]:
        node, (centres, widths) = tree.owners[position], tree.gaussians[position]
        shares = tree.shares[node] * len(table.values)
        reach = np.log(shares + 1e-300) + log_ndtr(way * (centres - edge) / widths)
        if shares[host := int(np.argmax(reach))] < 2 * each:
            continue
        tree = _with_copy(tree, node, host, min(count * each / shares[host], 0.5))
        own = tree.gaussians[position].copy()
        # For each row that it puts past the edge, it spreads some more among the ordinary ones.
        own[:, -1] = edge + way * settings.spare_width * ndtri(1 / each), settings.spare_width
        tree = replace(tree, gaussians={**tree.gaussians, position: own})
    return tree


def _far_ends(
    tree: Tree, table: Table, settings: Settings
) -> Iterator[tuple[float, int, int, float, int]]:
    """How far the last row is beyond the last but few, its column and its side.

    Then come the score halfway between those two rows, and the number of rows past it.
    """
    for position, warp in tree.frame.warps.items():
        cells = np.sort(table.values[:, position])
        if len(cells := cells[~np.isnan(cells)]) <= 4 * settings.far_rows:
            continue
        column, scale = tree.frame.latent[position], location_and_scale(table, position)[1]
        for way in (-1, 1):
            last, inner = cells[::-way][[0, settings.far_rows]]
            if (distance := way * (last - inner) / scale) > settings.far_distance:
                point = np.array([last / 2 + inner / 2])
                edge = warp.to_scores(column.steps(point) if column.step else point, "right")
                yield (
                    distance,
                    position,
                    way,
                    float(edge[0]),
                    int(np.sum(way * (cells - point) > 0)),
                )


def _with_copy(tree: Tree, node: int, host: int, part: float) -> Tree:
    """With a last state in the node, which takes this `part` of the host's mass."""
    changes, count = [splitting(np.arange(n), n) for n in tree.states], tree.states[node]
    source, parts = np.r_[np.arange(count), host], np.r_[np.ones(count), part]
    parts[host] -= part
    share = matrix(source, np.arange(count + 1), parts, (count, count + 1))
    changes[node] = Regrouping(splitting(source, count).blend, share)
    return tree.regrouped(changes)
