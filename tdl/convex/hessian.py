"""The presolve's Hessian, H = K + A'A, factorised as F F' in whichever way is cheaper.

K (k, k) is the damped part of Q, and A (r, k) holds the curved rows. Narrow kernels leave most of K
next to zero, and then the cost follows k r^2, not k^3.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import csgraph, csr_array

from tdl.arrays import Floats, Ints
from tdl.convex import loops

# A sparse K has at most this share of its entries, and more columns than this.
SPARSE, LARGE = 0.05, 500
# What an operation of the sparse way costs, where a dense one in double precision costs 1.
SLOWNESS = 1.5


@dataclass(frozen=True, eq=False)
class Dense:
    """Cholesky's factor of H, in single or double precision.

    `pivot` is its least pivot, as a share of that one's entry of the diagonal.
    """

    factor: Floats
    pivot: float

    @staticmethod
    def of(upper: Floats, rows: Iterable[Floats]) -> "Dense | None":
        """From K's upper triangle, which is overwritten, and blocks of A. None if rounding won."""
        # Steps add to zero, so a constant changes nothing, but it keeps slow subnormals away.
        upper += 1e-6 * upper[0, 0]
        for block in rows:
            _routine("syrk", upper)(1.0, block.T, 1.0, upper.T, lower=1, overwrite_c=1)
        return _cholesky(upper)

    def solve(self, lines: Floats) -> Floats:
        """The inverse of F times each of the (lines, k). Leading zeros cost nothing."""
        first, solved = int(lines.any(axis=0).argmax()), np.zeros(lines.shape)
        factor, right = self.factor[first:, first:], lines[:, first:].astype(self.factor.dtype).T
        solved[:, first:] = _routine("trsm", right)(1.0, factor, right, lower=1, overwrite_b=1).T
        return solved

    def solve_transposed(self, right: Floats) -> Floats:
        """The inverse of F' times a vector."""
        return np.asarray(_routine("trsv", self.factor)(self.factor, right, lower=1, trans=1))


@dataclass(frozen=True, eq=False)
class Envelope:
    """A symmetric matrix, or its factor, with its rows in `order` and held as `loops` says."""

    order: Ints
    starts: Ints
    entries: Floats

    @staticmethod
    def of(upper: Floats, least: float, rows: int) -> "Envelope | None":
        """K without its entries of `least` or under, if that saves time beside so many rows of A.

        What is dropped moves to the diagonal, which keeps K positive definite. The order is the
        reverse of Cuthill and McKee's.
        """
        size = len(upper)
        if size <= max(LARGE, rows) or np.mean(np.abs(upper[:16]) > least) > SPARSE:
            return None
        ends, columns = np.empty(size + 1, np.int32), np.empty(int(SPARSE * size**2 / 2), np.int32)
        diagonal = upper.diagonal().astype(float)
        if not loops.thin(upper, least, ends, columns, diagonal):
            return None
        first, second = np.repeat(np.arange(size), np.diff(ends)), columns[: ends[-1]]
        values = upper[first, second]
        order = csgraph.reverse_cuthill_mckee(csr_array((values, second, ends), upper.shape))
        places = np.argsort(order)
        row = np.maximum(places[first], places[second])
        offset = np.abs(places[first] - places[second])
        widths = np.zeros(size, int)
        np.maximum.at(widths, row, offset)
        sparse = SLOWNESS * (widths @ widths + 2 * widths.sum() * rows + size * rows**2)
        if sparse > (size**3 / 3 + size**2 * rows) * upper.itemsize / 8:
            return None
        starts = np.r_[0, np.cumsum(widths + 1)]
        entries = np.zeros(starts[-1])
        entries[starts[1:] - 1], entries[starts[row + 1] - 1 - offset] = diagonal[order], values
        return Envelope(order, starts, entries)

    def solve(self, lines: Floats) -> Floats:
        """Shape (k, lines): the factor's inverse times each of the (lines, k), put in `order`."""
        right = np.ascontiguousarray(lines.T[self.order], float)
        loops.envelope_solve(self.starts, self.entries, right)
        return right


@dataclass(frozen=True, eq=False)
class Sparse:
    """With K = L L', W = inverse(L) A' and I + W'W = R R', the inverse of F is

        (I - W inverse(R' + I) inverse(R) W') inverse(L)

    which is Andrews's (1968) square root of the Woodbury identity. `rows` is W, `inner` is R,
    and `shifted` is R + I. `pivot` is as in `Dense`, for L.
    """

    envelope: Envelope
    rows: Floats
    inner: Floats
    shifted: Floats
    pivot: float

    @staticmethod
    def of(envelope: Envelope, rows: Iterable[Floats]) -> "Sparse | None":
        """From K, which is overwritten, and blocks of A. None if rounding won."""
        starts, entries = envelope.starts, envelope.entries
        diagonal = entries[starts[1:] - 1]
        if not loops.envelope_cholesky(starts, entries):
            return None
        # The row of zeros spares LAPACK an empty matrix.
        solved = envelope.solve(np.vstack([np.zeros(len(diagonal), np.float32), *rows]))
        inner = solved.T @ solved
        inner.flat[:: len(inner) + 1] += 1
        if (root := _cholesky(inner)) is None:
            return None
        pivot = float((entries[starts[1:] - 1] ** 2 / diagonal).min())
        return Sparse(envelope, solved, root.factor, root.factor + np.eye(len(inner)).T, pivot)

    def solve(self, lines: Floats) -> Floats:
        """The inverse of F times each of the (lines, k)."""
        solved = self.envelope.solve(lines).T
        return solved - self._correction(solved, self.inner, self.shifted)

    def solve_transposed(self, right: Floats) -> Floats:
        """The inverse of F' times a vector."""
        solved = right - self._correction(right[None], self.shifted, self.inner)[0]
        loops.envelope_solve_transposed(self.envelope.starts, self.envelope.entries, solved)
        ordered = np.empty(len(solved))
        ordered[self.envelope.order] = solved
        return ordered

    def _correction(self, lines: Floats, first: Floats, second: Floats) -> Floats:
        trsm = _routine("trsm", first)
        half = trsm(1.0, first, (lines @ self.rows).T, lower=1)
        return np.asarray(trsm(1.0, second, half, lower=1, trans_a=1).T @ self.rows.T)


def _cholesky(upper: Floats) -> Dense | None:
    upper.flat[:: len(upper) + 1] = diagonal = upper.diagonal() * (1 + 1e-13)
    factor, failed = _routine("potrf", upper)(upper.T, lower=1, clean=0, overwrite_a=1)
    pivot = float((factor.diagonal() ** 2 / diagonal).min())
    return None if failed or not np.isfinite(pivot) else Dense(factor, pivot)


def _routine(name: str, matrix: Floats) -> Any:
    """The BLAS or LAPACK routine for the precision of `matrix`."""
    name = ("s" if matrix.dtype == np.float32 else "d") + name
    return getattr(blas, name, None) or getattr(lapack, name)
