"""Compiled loops of the presolve. Importing this module loads numba."""

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.jit import compiled, compiled_in_place


@compiled_in_place
def gather(source: Floats, rows: Ints, columns: Ints, upper: bool, out: Floats) -> None:
    """out = source[rows][:, columns], or its upper triangle. A row of -1 is passed over."""
    for i in range(len(rows)):
        if rows[i] >= 0:
            first = i if upper else 0
            line, wanted, found = source[rows[i]], columns[first:], out[i, first:]
            for j in range(len(wanted)):
                found[j] = line[np.uint64(wanted[j])]


@compiled_in_place
def centred_rows(
    matrix: Floats, rows: Ints, columns: Ints, centre: Floats, scale: Floats, out: Floats
) -> None:
    """Each of matrix[rows][:, columns], less its product with `centre`, times its `scale`."""
    for i in range(len(rows)):
        line, found, mean = matrix[rows[i]], out[i], 0.0
        for j in range(len(columns)):
            entry = line[np.uint64(columns[j])]
            found[j] = entry
            mean += entry * centre[j]
        for j in range(len(columns)):
            found[j] = (found[j] - mean) * scale[i]


@compiled
def thin(upper: Floats, least: float, starts: Ints, columns: Ints, dropped: Floats) -> bool:
    """The CSR pattern of the entries above the diagonal that exceed `least`, if it fits.

    The sizes of the others are added to `dropped`, in both their row and their column.
    """
    count = starts[0] = 0
    for i in range(len(upper)):
        line, beyond, total = upper[i, i + 1 :], dropped[i + 1 :], 0.0
        if count + len(line) > len(columns):
            return False
        for j in range(len(line)):
            small = abs(line[j]) if abs(line[j]) <= least else 0.0
            beyond[j] += small
            total += small
        dropped[i] += total
        for j in range(len(line)):
            if abs(line[j]) > least:
                columns[count] = i + 1 + j
                count += 1
        starts[i + 1] = count
    return True


# A lower triangle is held by its envelope: row i runs from its first entry that is not zero to the
# diagonal, and is entries[starts[i] : starts[i + 1]].


@compiled_in_place
def envelope_cholesky(starts: Ints, entries: Floats) -> bool:
    """Overwrite a matrix with its factor, if it is positive definite."""
    for i in range(len(starts) - 1):
        row = entries[starts[i] : starts[i + 1]]
        for place in range(len(row)):
            j = i + 1 - len(row) + place
            shared = min(place, starts[j + 1] - starts[j] - 1)
            mine, theirs = row[place - shared :], entries[starts[j + 1] - 1 - shared :]
            left = row[place]
            for m in range(shared):
                left -= mine[m] * theirs[m]
            if j == i and not left > 0:
                return False
            row[place] = np.sqrt(left) if j == i else left / theirs[shared]
    return True


@compiled_in_place
def envelope_solve(starts: Ints, entries: Floats, right: Floats) -> None:
    """Overwrite the matrix `right` with the factor's inverse times it."""
    for i in range(len(right)):
        row, own = entries[starts[i] : starts[i + 1]], right[i]
        first, single = i + 1 - len(row), (len(row) - 1) % 4
        for place in range(single):
            a, w = row[place], right[first + place]
            for m in range(len(own)):
                own[m] -= a * w[m]
        # Four rows to a pass, because storing the sums costs more than adding.
        for place in range(single, len(row) - 1, 4):
            j = first + place
            a, b, c, d = row[place], row[place + 1], row[place + 2], row[place + 3]
            w, x, y, z = right[j], right[j + 1], right[j + 2], right[j + 3]
            for m in range(len(own)):
                own[m] -= a * w[m] + b * x[m] + c * y[m] + d * z[m]
        inverse = 1 / row[-1]
        for m in range(len(own)):
            own[m] *= inverse


@compiled_in_place
def envelope_solve_transposed(starts: Ints, entries: Floats, right: Floats) -> None:
    """Overwrite the vector `right` with the inverse of the factor's transpose times it."""
    for i in range(len(right) - 1, -1, -1):
        row = entries[starts[i] : starts[i + 1]]
        right[i] = own = right[i] / row[-1]
        before = right[i + 1 - len(row) :]
        for place in range(len(row) - 1):
            before[place] -= own * row[place]
