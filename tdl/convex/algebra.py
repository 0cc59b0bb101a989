"""Dense and sparse matrix work that the loop and the native backend share."""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.problem import Matrix
from tdl.threads import blocks, cores, in_parallel

# Products of smaller entries are subnormal, which processors handle very slowly.
NEGLIGIBLE = 1e-30
PARALLEL_PRODUCTS = 40_000_000


def flushed(matrix: Floats) -> Floats:
    """A double-precision copy with negligible entries set to zero."""
    return np.multiply(matrix, np.abs(matrix) > NEGLIGIBLE, dtype=float)


def dense(matrix: Matrix) -> Floats:
    """The matrix as a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def stack(matrices: Sequence[Matrix], columns: int) -> Matrix:
    """One matrix above the next in double precision, sparse if most of the rows are."""
    sparse_rows = sum(part.shape[0] for part in matrices if not isinstance(part, np.ndarray))
    if 2 * sparse_rows > sum(part.shape[0] for part in matrices):
        from scipy import sparse

        parts = [sparse.csr_array(part).astype(float, copy=False) for part in matrices]
        return parts[0] if len(parts) == 1 else sparse.csr_array(sparse.vstack(parts))
    if len(matrices) == 1:
        return np.asarray(matrices[0], dtype=float)
    return np.concatenate([np.zeros((0, columns)), *map(dense, matrices)])


def submatrix(matrix: Matrix, rows: Ints | None, columns: Ints) -> Matrix:
    """The given rows (None for all) and columns, which are in order. It may share memory."""
    if rows is not None and len(rows) < matrix.shape[0]:
        if isinstance(matrix, np.ndarray) and 8 * len(columns) < matrix.shape[1]:
            return np.asarray(matrix[np.ix_(rows, columns)])
        matrix = matrix[rows]
    if len(columns) < matrix.shape[1]:
        matrix = matrix.take(columns, 1) if isinstance(matrix, np.ndarray) else matrix[:, columns]
    return matrix


def gram(matrix: Floats, scale: Floats) -> Floats:
    """matrix' diag(scale) matrix for a non-negative scale, by blocks of rows on every core."""

    def part(rows: slice) -> Floats:
        scaled = matrix[rows] * np.sqrt(scale[rows])[:, None]
        return np.asarray(scaled.T @ scaled)

    count, width = matrix.shape
    if count * width**2 < PARALLEL_PRODUCTS:
        return part(slice(None))
    first, *others = in_parallel(part, blocks(count, -(-count // min(cores(), 4))))
    for other in others:
        first += other
    return first
