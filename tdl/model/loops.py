"""Compiled loops behind the mixture's large jobs. Importing this module loads numba."""

import math
from typing import Any, NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.jit import compiled, compiled_exactly, inlined
from tdl.model import normal

# Rows that a loop takes at once, so that its working arrays stay in the nearest cache.
RUN = 256
_PEAK = 1 / math.sqrt(2 * math.pi)
_taylor_step = inlined(normal.taylor_step)
_cubic_place = inlined(normal.cubic_place)


@inlined
def _decay(x: float) -> Any:
    """exp(-x) for x >= 0, to 1e-12, in operations that vectorise; 0 past 700."""
    y = min(x, 700.0) * -1.4426950408889634
    whole = np.rint(y)
    r = (y - whole) * 0.6931471805599453
    square = r * r
    # Estrin's scheme: its short chains of operations run side by side.
    high = 1 / 40320 + r * (1 / 362880) + square * (1 / 3628800)
    middle = 1 / 24 + r * (1 / 120) + square * (1 / 720 + r * (1 / 5040))
    low = 1 + r + square * (1 / 2 + r * (1 / 6))
    series = low + (square * square) * (middle + (square * square) * high)
    power = np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)
    return series * power if x < 700.0 else 0.0


@compiled_exactly
def _tails(
    edge: float, centres: Floats, sharpness: Floats, table: Floats, nodes: Ints, out: Floats
) -> None:
    """Each Gaussian's smaller tail at the edge. The look-ups are apart, so the rest vectorises."""
    if math.isinf(edge):
        for k in range(len(out)):
            out[k] = 0.0
        return
    for k in range(len(out)):
        nodes[k], out[k] = _taylor_step((edge - centres[k]) * sharpness[k])
    for k in range(len(out)):
        place = np.uint64(2) * nodes[k]
        out[k] = table[place] - table[place + np.uint64(1)] * out[k]


@compiled_exactly
def cdf(z: Floats, table: Floats, out: Floats) -> None:
    """`normal.cdf` into `out`."""
    ones, nodes = np.ones(RUN), np.empty(RUN, np.uint32)
    for start in range(0, len(z), RUN):
        run, tails = z[start : start + RUN], out[start : start + RUN]
        _tails(0.0, run, ones, table, nodes, tails)
        for k in range(len(run)):
            tails[k] = 1 - tails[k] if run[k] > 0 else tails[k]


@compiled_exactly
def mass(
    low: Floats, high: Floats, centres: Floats, sharpness: Floats, table: Floats, out: Floats
) -> None:
    """`normal.mass` into `out`. Intervals that meet share the tails at their edge."""
    count = len(centres)
    first, second, nodes = np.empty(count), np.empty(count), np.empty(count, np.uint32)
    for i in range(len(low)):
        a, b = low[i], high[i]
        if i and a == high[i - 1]:
            first, second = second, first
        else:
            _tails(a, centres, sharpness, table, nodes, first)
        _tails(b, centres, sharpness, table, nodes, second)
        for k in range(count):
            across, aside = 1 - first[k] - second[k], abs(first[k] - second[k])
            out[i, k] = across if (a <= centres[k]) & (b > centres[k]) else aside


@compiled_exactly
def scale_lines(matrix: Floats, lines: Ints, factors: Floats) -> None:
    """matrix[lines] *= factors, in one pass."""
    for i in range(len(lines)):
        line, factor = matrix[lines[i]], factors[i]
        for k in range(len(line)):
            line[k] *= factor[k]


@compiled
def density(points: Floats, centres: Floats, sharpness: Floats, out: Floats) -> None:
    """`normal.density` into `out`."""
    for i in range(len(points)):
        row, point = out[i], points[i]
        for k in range(len(centres)):
            z = (point - centres[k]) * sharpness[k]
            row[k] = _PEAK * sharpness[k] * _decay(0.5 * z * z)


@compiled_exactly
def scores(
    shares: Floats, named: Ints, centres: Floats, widths: Floats, cubics: Floats, out: Floats
) -> None:
    """`normal.scores` into `out`."""
    lines, places = np.empty(RUN, np.uint32), np.empty(RUN)
    for start in range(0, len(out), RUN):
        run, own, found = shares[start : start + RUN], named[start:], out[start:]
        for i in range(len(run)):
            tail = min(run[i], 1 - run[i])
            tail = tail if tail > normal.LEAST_SHARE else normal.LEAST_SHARE
            lines[i], places[i] = _cubic_place(np.float64(tail).view(np.int64))
        for i in range(len(run)):
            c, x, k = lines[i], places[i], np.uint64(own[i])
            z = cubics[c, 0] + x * (cubics[c, 1] + x * (cubics[c, 2] + x * cubics[c, 3]))
            found[i] = centres[k] + widths[k] * math.copysign(z, run[i] - 0.5)


@inlined
def _cell(point: float, low: float, scale: float, last: float) -> Any:
    cell = (point - low) * scale
    cell = cell if cell > 0 else 0.0
    return np.uint32(np.int32(cell if cell < last else last))


@compiled_exactly
def ranks(edges: Floats, points: Floats, out: Ints) -> None:
    """How many of the rising `edges` are at or under each point.

    An even grid over the edges leaves each point only a `window` of them to bisect.
    """
    cells = min(len(points) // 8, 32 * len(edges), 2**14) + 1
    low, last, guide = edges[0], cells - 1.0, np.zeros(cells + 1, np.uint32)
    scale = cells / max(edges[-1] - low, 1e-290)
    for edge in edges:
        guide[_cell(edge, low, scale, last) + 1] += 1
    window = under = 0
    for cell in range(cells + 1):
        window, under = max(window, int(guide[cell])), under + int(guide[cell])
        guide[cell] = under
    for cell in range(cells):
        guide[cell] = min(guide[cell], len(edges) - window)
    for start in range(0, len(points), RUN):
        run, rank = points[start : start + RUN], out[start:]
        for i in range(len(run)):
            rank[i] = _cell(run[i], low, scale, last)
        for i in range(len(run)):
            rank[i] = guide[rank[i]]
        # The bisections of a whole run advance together, so that none waits on a branch.
        left = window + 1
        while left > 1:
            half = np.uint32(left >> 1)
            ahead = edges[half - 1 :]
            for i in range(len(run)):
                rank[i] += half * np.uint32(ahead[rank[i]] <= run[i])
            left -= int(half)


@compiled_exactly
def along(
    knots: Floats, heights: Floats, slopes: Floats, pieces: Ints, points: Floats, out: Floats
) -> None:
    """`searching.along` into `out`, at points that are on these `pieces`."""
    height, slope = out[0], out[-1]
    for i in range(len(points)):
        piece = pieces[i]
        # Where `out` has one line, the height overwrites the slope.
        slope[i] = own = slopes[piece]
        height[i] = heights[piece] + (points[i] - knots[piece]) * own


class Gaussians(NamedTuple):
    """Component k's term is exp(-offset_k - |(point - centre_k) sharpness_k|^2).

    Each matrix has a line for each column. Column j also has the (sign, shift) mirror `images`
    from starts[j] to starts[j + 1], which carry a point no nearer to any centre.
    """

    offsets: Floats
    centres: Floats
    sharpness: Floats
    starts: Ints
    images: Floats


@inlined
def _echo(point: float, sign: float, shift: float, centre: float, sharp: float) -> Any:
    """The density at a point's image, over that at the point."""
    image = sign * point + shift
    return _decay(abs((image - point) * sharp * ((image - centre) + (point - centre)) * sharp))


@compiled
def gaussian_sums(gaussians: Gaussians, points: Floats, out: Floats) -> None:
    """Add the sum of the components' terms at each of the (columns, rows) points."""
    offsets, centres, sharpness, starts, images = gaussians
    exponent, gain, before = np.empty(RUN), np.ones(RUN), np.empty(RUN)
    for start in range(0, len(out), RUN):
        total = out[start : start + RUN]
        for k in range(len(offsets)):
            offset = offsets[k]
            if len(points) % 2:
                run, centre, sharp = points[0, start:], centres[0, k], sharpness[0, k]
                for i in range(len(total)):
                    exponent[i] = offset + ((run[i] - centre) * sharp) ** 2
            else:
                for i in range(len(total)):
                    exponent[i] = offset
            # Two columns to a pass, because storing the exponents costs more than their sums.
            for j in range(len(points) % 2, len(points), 2):
                run, centre, sharp = points[j, start:], centres[j, k], sharpness[j, k]
                other, middle, keen = points[j + 1, start:], centres[j + 1, k], sharpness[j + 1, k]
                for i in range(len(total)):
                    y, z = (run[i] - centre) * sharp, (other[i] - middle) * keen
                    exponent[i] += y * y + z * z
            for j in range(len(points) if len(images) else 0):
                run, centre, sharp = points[j, start:], centres[j, k], sharpness[j, k]
                for m in range(starts[j], starts[j + 1]):
                    sign, shift = images[m, 0], images[m, 1]
                    if m == starts[j]:
                        for i in range(len(total)):
                            before[i] = gain[i]
                    for i in range(len(total)):
                        gain[i] += before[i] * _echo(run[i], sign, shift, centre, sharp)
            for i in range(len(total)):
                total[i] += gain[i] * _decay(exponent[i])
                gain[i] = 1.0


@compiled
def tabled_sums(
    gaussians: Gaussians, points: Floats, lines: Ints, table: Floats, each: Floats, out: Floats
) -> None:
    """As `gaussian_sums`, with each term times the row's `lines` of the table.

    A point that is NaN is left out of the exponent. `lines` has an even number of lines. Unless
    it is empty, the (rows, components) matrix `each` multiplies the terms, and is set to them.
    """
    offsets, centres, sharpness, starts, images = gaussians
    count = len(offsets)
    terms, heights = np.empty(count), np.empty(count)
    for i in range(len(out)):
        # Without any Gaussian column, every row has the first one's heights.
        if len(points) or i == 0:
            for k in range(count):
                terms[k] = offsets[k]
            for j in range(len(points)):
                point = points[j, i]
                if not math.isnan(point):
                    for k in range(count):
                        z = (point - centres[j, k]) * sharpness[j, k]
                        terms[k] += z * z
            for k in range(count):
                heights[k] = _decay(terms[k])
            for j in range(len(points)):
                point = points[j, i]
                if starts[j] < starts[j + 1] and not math.isnan(point):
                    for k in range(count):
                        terms[k] = heights[k]
                    for m in range(starts[j], starts[j + 1]):
                        sign, shift = images[m, 0], images[m, 1]
                        for k in range(count):
                            echo = _echo(point, sign, shift, centres[j, k], sharpness[j, k])
                            heights[k] += terms[k] * echo
        first, second = lines[0, i], lines[1, i]
        for k in range(count):
            terms[k] = heights[k] * table[first, k] * table[second, k]
        for j in range(2, len(lines), 2):
            first, second = lines[j, i], lines[j + 1, i]
            for k in range(count):
                terms[k] *= table[first, k] * table[second, k]
        if len(each):
            for k in range(count):
                terms[k] *= each[i, k]
                each[i, k] = terms[k]
        total = 0.0
        for k in range(count):
            total += terms[k]
        out[i] += total
