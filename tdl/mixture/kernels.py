"""Compiled loops behind the mixture's large jobs. Importing this module loads numba."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from scipy.special import ndtr

from tdl.arrays import Floats, Ints

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(function: Kernel) -> Kernel:
    """Compile on first use, cache on disk, and run without the interpreter lock."""
    options = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}
    return cast(Kernel, numba.njit(cache=True, nogil=True, **options)(function))


def inlined(function: Kernel) -> Kernel:
    """Compile into each caller, so that the caller's loop can be vectorised."""
    return cast(Kernel, numba.njit(inline="always")(function))


_NODES_PER_UNIT = 128
_REACH = 38.5
_NODES = np.arange(int(_REACH * _NODES_PER_UNIT) + 2) / _NODES_PER_UNIT
_PEAK = 1 / math.sqrt(2 * math.pi)
TAIL_TABLE = np.column_stack([ndtr(-_NODES), _PEAK * np.exp(-0.5 * _NODES**2)]).ravel()


@inlined
def _tail(z: float, table: Floats) -> Any:
    """P(Z > |z|), by a Taylor step from the nearest node of the table."""
    z = min(abs(z), _REACH)
    node = np.uint32(z * _NODES_PER_UNIT + 0.5)
    at = node * (1 / _NODES_PER_UNIT)
    h = z - at
    square = at * at
    series = 1 + h * (-0.5 * at + h * ((square - 1) * (1 / 6) - h * at * (square - 3) * (1 / 24)))
    return table[np.uint32(2 * node)] - table[np.uint32(2 * node + 1)] * h * series


@inlined
def _decay(x: float) -> Any:
    """exp(-x) for x >= 0, to 1e-14, in operations that vectorise; 0 past 700."""
    y = min(x, 700.0) * -1.4426950408889634
    whole = np.rint(y)
    r = (y - whole) * 0.6931471805599453
    series = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800)))
    series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * series)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * series)))
    power = np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)
    return series * power if x < 700.0 else 0.0


@compiled
def mass(
    low: Floats, high: Floats, centres: Floats, sharpness: Floats, table: Floats, out: Floats
) -> None:
    for i in range(len(low)):
        row, a, b = out[i], low[i], high[i]
        if math.isinf(a) or math.isinf(b):
            edge, side = (b, 1.0) if a == -math.inf else (a, -1.0)
            for k in range(len(centres)):
                z = side * (edge - centres[k]) * sharpness[k]
                tail = _tail(z, table)
                row[k] = 1 - tail if z > 0 else tail
            continue
        for k in range(len(centres)):
            start = (a - centres[k]) * sharpness[k]
            end = (b - centres[k]) * sharpness[k]
            first, second = _tail(start, table), _tail(end, table)
            row[k] = 1 - first - second if start * end < 0 else abs(first - second)


@compiled
def density(points: Floats, centres: Floats, sharpness: Floats, out: Floats) -> None:
    for i in range(len(points)):
        row, point = out[i], points[i]
        for k in range(len(centres)):
            z = (point - centres[k]) * sharpness[k]
            row[k] = _PEAK * sharpness[k] * _decay(0.5 * z * z)


@compiled
def mixture_sums(
    offsets: Floats,
    points: Floats,
    centres: Floats,
    sharpness: Floats,
    lines: Ints,
    table: Floats,
    out: Floats,
) -> None:
    """Sum over k of exp(-offset_k - |(point - centre_k) sharpness_k|^2) * the row's table lines."""
    exponent = np.empty(len(offsets))
    for i in range(len(out)):
        for k in range(len(offsets)):
            exponent[k] = offsets[k]
        for j in range(points.shape[1]):
            point, centre, sharp = points[i, j], centres[j], sharpness[j]
            for k in range(len(offsets)):
                z = (point - centre[k]) * sharp[k]
                exponent[k] += z * z
        for k in range(len(offsets)):
            exponent[k] = _decay(exponent[k])
        for j in range(lines.shape[1]):
            line = table[lines[i, j]]
            for k in range(len(offsets)):
                exponent[k] *= line[k]
        total = 0.0
        for k in range(len(offsets)):
            total += exponent[k]
        out[i] = total


@compiled
def halfspace_totals(
    points: Floats, weights: Floats, directions: Floats, thresholds: Floats, per: int, out: Floats
) -> None:
    """Add the weight of the (columns, rows) points under each threshold, `per` to a direction."""
    projected = np.empty(256)
    for start in range(0, points.shape[1], 256):
        weight = weights[start : start + 256]
        rows = len(weight)
        for d in range(len(directions)):
            for i in range(rows):
                projected[i] = 0.0
            for j in range(len(points)):
                column, coefficient = points[j, start : start + rows], directions[d, j]
                for i in range(rows):
                    projected[i] += coefficient * column[i]
            for f in range(d * per, min((d + 1) * per, len(thresholds))):
                threshold, total = thresholds[f], 0.0
                for i in range(rows):
                    total += weight[i] if projected[i] <= threshold else 0.0
                out[f] += total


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
