"""Which columns share a node, and how the nodes are joined, from mutual information."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csgraph, csr_array

from tdl.api import Floats, Ints, Table, sample_rows
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.tree import Structure

_ROWS, _MOST_CELLS = 50_000, 4000


def _binned(cells: Floats, numeric: bool, most: int) -> Ints:
    """At most about `most` cells: bins of equal mass, or the commonest labels and the rest."""
    distinct, index, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if len(distinct) <= most:
        return index
    if numeric:
        bins = most * (np.cumsum(counts) - counts) // len(cells)
        bins[np.isnan(distinct)] = most
    else:
        bins = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), 4 * most)
    return np.unique(bins, return_inverse=True)[1][index]


def dependence(frame: Frame, table: Table, rng: np.random.Generator) -> Floats:
    """Each pair of latent columns' mutual information, less what chance alone would give."""
    count = len(frame.latent)
    table = table.take(sample_rows(table, min(_ROWS, max(2000, 10**8 // count**2)), rng))
    values, shares = frame.encoded(table.values), table.shares
    most = int(np.clip(min(len(values) ** 0.5 / 6, _MOST_CELLS / count), 3, 32))
    cells = [_binned(values[:, p], column.numeric, most) for p, column in frame.latent.items()]
    starts = np.cumsum([0, *(own.max() + 1 for own in cells)])
    lines = (np.array(cells).T + starts[:-1]).ravel()
    roots = np.repeat(np.sqrt(shares), count)
    marks = csr_array((roots, lines, np.arange(0, len(lines) + 1, count)))
    joint = (marks.T @ marks).toarray()
    margins = np.diag(joint)
    terms = joint * np.log(np.maximum(joint, 1e-300) / np.outer(margins, margins))
    information = np.add.reduceat(np.add.reduceat(terms, starts[:-1]), starts[:-1], axis=1)
    filled = np.add.reduceat(np.add.reduceat(1 * (joint > 0), starts[:-1]), starts[:-1], axis=1)
    free = np.maximum(filled - np.add.outer(np.diff(starts), np.diff(starts)) + 1, 0)
    return np.asarray(np.maximum(information - free / (2 * table.observations), 0))


def structure_of(positions: Sequence[int], information: Floats, groups: Ints) -> Structure:
    """A node for each group of columns, joined as in Chow & Liu (1968), with a central root."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    strongest = np.array([information[own].max(axis=0) for own in members])
    strongest = np.array([strongest[:, own].max(axis=1) for own in members])
    edges = csgraph.minimum_spanning_tree(np.triu(1 + strongest.max() - strongest, 1))
    distances = csgraph.shortest_path(edges, directed=False, unweighted=True)
    root = int(np.argmin(distances @ np.array(list(map(len, members)))))
    order, before = csgraph.depth_first_order(edges, root, directed=False)
    place = np.argsort(order)
    return Structure(
        tuple(tuple(positions[j] for j in members[node].tolist()) for node in order),
        (-1, *place[before[order[1:]]].tolist()),
    )


def clustered(information: Floats, count: int) -> Ints:
    """Each column's group, of `count` groups, by average linkage on mutual information."""
    from scipy.cluster import hierarchy

    if count >= len(information):
        return np.arange(len(information))
    distances = information.max() - information[np.triu_indices(len(information), 1)]
    return np.asarray(hierarchy.cut_tree(hierarchy.linkage(distances, "average"), [count]).ravel())
