"""Compiled loops that count rows in boxes and halfspaces. Importing this module loads numba."""

from typing import Any

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.mixture.kernels import RUN, compiled, inlined


@inlined
def _project(points: Floats, start: int, direction: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(points)):
        column, coefficient = points[j, start:], direction[j]
        for i in range(len(out)):
            out[i] += coefficient * column[i]


@compiled
def halfspace_totals(
    points: Floats, weights: Floats, directions: Floats, thresholds: Floats, out: Floats
) -> None:
    """Add the weight of the (columns, rows) points under each (directions, per) threshold."""
    space = np.empty(RUN)
    for start in range(0, len(weights), RUN):
        weight = weights[start : start + RUN]
        projected = space[: len(weight)]
        for d in range(len(directions)):
            _project(points, start, directions[d], projected)
            for f in range(thresholds.shape[1]):
                threshold, total = thresholds[d, f], 0.0
                for i in range(len(weight)):
                    total += weight[i] if projected[i] <= threshold else 0.0
                out[d, f] += total


@compiled
def halfspace_bins(
    points: Floats,
    weights: Floats,
    directions: Floats,
    rungs: Floats,
    grids: Floats,
    guides: Ints,
    out: Floats,
) -> None:
    """Add each point's weight to the first of each direction's rising `rungs` that it is under.

    The last rung is infinite. A projection p lies in cell (p - grid[0]) * grid[1] of the guide,
    which names a rung at or just before the right one.
    """
    space, cells = np.empty(RUN), np.empty(RUN, np.int32)
    last = guides.shape[1] - 1.0
    for d in range(len(directions)):
        rung, guide, bins, low, scale = rungs[d], guides[d], out[d], grids[d, 0], grids[d, 1]
        for start in range(0, len(weights), RUN):
            weight = weights[start : start + RUN]
            projected = space[: len(weight)]
            _project(points, start, directions[d], projected)
            for i in range(len(weight)):
                cell = (projected[i] - low) * scale
                cell = cell if cell > 0 else 0.0
                cells[i] = np.int32(cell if cell < last else last)
            for i in range(len(weight)):
                f = np.uint64(guide[np.uint32(cells[i])])
                f += np.uint64(rung[f] < projected[i])
                while rung[f] < projected[i]:
                    f += np.uint64(1)
                bins[f] += weight[i]


WORDS = 16
BLOCK_ROWS = 64 * WORDS


@inlined
def _ones(word: Any) -> Any:
    """The set bits of a word, in a form that the compiler turns into one instruction."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@compiled
def box_totals(
    ordered: Floats,
    order: Ints,
    byte_weights: Floats,
    edges: Floats,
    column_edges: Ints,
    box_clauses: Ints,
    clause_edges: Ints,
    edge_index: Ints,
    out: Floats,
) -> None:
    """Add each box's share of one block of rows, given as (columns, rows) sorted values.

    The rows at or under an edge are a set of bits. A clause is the exclusive-or of its edges'
    sets, and a box the intersection of its clauses. `byte_weights` is empty for unweighted rows,
    and otherwise holds the weight of every subset of each eight rows.
    """
    columns, rows = ordered.shape
    sets = np.zeros((columns * (rows + 1), WORDS), np.uint64)
    under = np.empty(len(edges), np.uint32)
    every = np.zeros(WORDS, np.uint64)
    for i in range(rows):
        every[i >> 6] |= np.uint64(1) << np.uint64(i & 63)
    last = -1
    for j in range(columns):
        last += 1
        i = 0
        for e in range(column_edges[j], column_edges[j + 1]):
            if i < rows and ordered[j, i] <= edges[e]:
                last += 1
                for w in range(WORDS):
                    sets[last, w] = sets[last - 1, w]
                while i < rows and ordered[j, i] <= edges[e]:
                    sets[last, order[j, i] >> 6] |= np.uint64(1) << np.uint64(order[j, i] & 63)
                    i += 1
            under[e] = last
    inside = np.empty(WORDS, np.uint64)
    clause = np.empty(WORDS, np.uint64)
    for b in range(len(out)):
        for w in range(WORDS):
            inside[w] = every[w]
        for c in range(box_clauses[b], box_clauses[b + 1]):
            for w in range(WORDS):
                clause[w] = 0
            for e in range(clause_edges[c], clause_edges[c + 1]):
                line = under[edge_index[e]]
                for w in range(WORDS):
                    clause[w] ^= sets[line, w]
            for w in range(WORDS):
                inside[w] &= clause[w]
        if len(byte_weights):
            octets = inside.view(np.uint8)
            total = 0.0
            for w in range(8 * WORDS):
                total += byte_weights[w, octets[w]]
            out[b] += total
        else:
            count = np.uint64(0)
            for w in range(WORDS):
                count += _ones(inside[w])
            out[b] += count
