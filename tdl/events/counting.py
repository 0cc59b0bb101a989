"""Compiled loops that count rows in boxes and halfspaces. Importing this module loads numba."""

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import bits
from tdl.jit import compiled, compiled_in_place, inlined
from tdl.model.loops import RUN

BLOCK_ROWS = 64 * bits.WORDS
# Boxes whose sets of rows are weighed together, so that the weights stay in the cache.
_WEIGHED = 1024
# Rows that are projected at once. With fewer, starting a loop costs as much as running it.
_PROJECTED = 1024


@compiled_in_place
def _project(points: Floats, start: int, direction: Floats, out: Floats) -> None:
    """Four columns to a pass, because storing the sums costs more than adding."""
    last = len(points) - 1
    for j in range(0, len(points), 4):
        w, x = points[j, start:], points[min(j + 1, last), start:]
        y, z = points[min(j + 2, last), start:], points[min(j + 3, last), start:]
        a = direction[j]
        b = direction[j + 1] if j + 1 <= last else 0.0
        c = direction[j + 2] if j + 2 <= last else 0.0
        d = direction[j + 3] if j + 3 <= last else 0.0
        for i in range(len(out)):
            out[i] = (out[i] if j else 0.0) + a * w[i] + b * x[i] + c * y[i] + d * z[i]


@compiled
def halfspace_totals(
    points: Floats, weights: Floats, directions: Floats, thresholds: Floats, out: Floats
) -> None:
    """Add the weight of the (columns, rows) points under each (directions, per) threshold."""
    space = np.empty(_PROJECTED)
    for start in range(0, len(weights), _PROJECTED):
        weight = weights[start : start + _PROJECTED]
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


@inlined
def _tabulate(weights: Floats, byte_weights: Floats) -> None:
    """The weight of every subset of each eight rows."""
    for byte in range(len(byte_weights)):
        own = byte_weights[byte]
        own[0] = 0.0
        for bit in range(8):
            size, weight = 1 << bit, weights[8 * byte + bit]
            upper = own[size:]
            for subset in range(size):
                upper[subset] = own[subset] + weight


@inlined
def _weigh(sets: Ints, byte_weights: Floats, out: Floats) -> None:
    octets = sets.view(np.uint8)
    for word in range(bits.WORDS):
        own = byte_weights[8 * word :]
        for b in range(len(out)):
            total = 0.0
            for place in range(8):
                total += own[place, octets[b, 8 * word + place]]
            out[b] += total


@compiled
def box_totals(
    ordered: Floats,
    order: Ints,
    weighted: bool,
    terms: Floats,
    term_boxes: Ints,
    edges: Floats,
    column_edges: Ints,
    box_clauses: Ints,
    clause_edges: Ints,
    edge_index: Ints,
    out: Floats,
) -> None:
    """Add to the (2, boxes) totals of one block of rows, given as (columns, rows) sorted values.

    The rows at or under an edge are a set of bits. A clause is the exclusive-or of its edges'
    sets, and a box the intersection of its clauses. The first of the (terms, rows) `terms` is
    the weights, which every box totals. Boxes term_boxes[t] to term_boxes[t + 1] also total term t.
    """
    columns, rows = ordered.shape
    # Line 0 is the empty set and line 1 is every row. Lines start on the cache's own lines.
    space = np.empty((min(columns * rows, len(edges)) + 3) * bits.WORDS, np.uint64)
    skipped = np.int64(-np.int64(space.ctypes.data) % 64 // 8)
    sets = space[skipped : skipped + len(space) - bits.WORDS].reshape(-1, bits.WORDS)
    under = np.empty(len(edges), np.uint32)
    for w in range(bits.WORDS):
        sets[0, w] = sets[1, w] = 0
    for i in range(rows):
        sets[1, i >> 6] |= np.uint64(1) << np.uint64(i & 63)
    last = 1
    for j in range(columns):
        line = i = 0
        e, end = np.int64(column_edges[j]), np.int64(column_edges[j + 1])
        while e < end:
            if i < rows and ordered[j, i] <= edges[e]:
                last += 1
                bits.store(sets, last, bits.load(sets, line))
                line = last
                while i < rows and ordered[j, i] <= edges[e]:
                    sets[line, order[j, i] >> 6] |= np.uint64(1) << np.uint64(order[j, i] & 63)
                    i += 1
            under[e] = line
            e += 1
            following = ordered[j, i] if i < rows else np.inf
            while e < end and edges[np.uint64(e)] < following:
                under[np.uint64(e)] = line
                e += 1
    held, tables = np.empty((_WEIGHED, bits.WORDS), np.uint64), np.empty((2, BLOCK_ROWS // 8, 256))
    if weighted:
        _tabulate(terms[0], tables[0])
    for term in range(len(terms)):
        if term:
            _tabulate(terms[term], tables[1])
        for start in range(term_boxes[term], term_boxes[term + 1], _WEIGHED):
            stop = min(start + _WEIGHED, term_boxes[term + 1])
            totals, starts = out[0, start:stop], box_clauses[start:]
            for b in range(len(totals)):
                inside = bits.load(sets, 1)
                for c in range(starts[b], starts[b + 1]):
                    clause = bits.load(sets, 0)
                    for f in range(clause_edges[c], clause_edges[c + np.uint32(1)]):
                        clause = bits.either(clause, bits.load(sets, under[edge_index[f]]))
                    inside = bits.both(inside, clause)
                if weighted or term:
                    bits.store(held, b, inside)
                if not weighted:
                    totals[b] += bits.size(inside)
            if weighted:
                _weigh(held, tables[0], totals)
            if term:
                _weigh(held, tables[1], out[1, start:stop])


@compiled
def cross_totals(lines: Ints, numbers: Floats, weights: Floats, out: Floats) -> None:
    """Add each row's weight to every pair of its `lines`, and its `numbers` to each of them.

    A line of -1 stands for none. The numbers' sums are the last columns of `out`.
    """
    for i in range(len(lines)):
        for a in range(lines.shape[1]):
            if lines[i, a] >= 0:
                sums, weight = out[lines[i, a]], weights[i]
                for b in range(a + 1, lines.shape[1]):
                    if lines[i, b] >= 0:
                        sums[lines[i, b]] += weight
                last = sums[len(out) :]
                for j in range(numbers.shape[1]):
                    last[j] += weight * numbers[i, j]
