"""Newton's system on the simplex, solved from one Cholesky factorisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.algebra import submatrix
from tdl.threads import blocks

# Past this many exchanges bounds are only added, which cannot cycle.
EXCHANGES = 16


@dataclass(frozen=True, eq=False)
class Step:
    """The new `weights`, the `exchanges` of bounds that they took, and the least `pivot` of the
    factorisation as a share of its diagonal entry."""

    weights: Floats
    exchanges: int
    pivot: float


def _routine(name: str, matrix: Floats) -> Any:
    """The BLAS or LAPACK routine for the precision of `matrix`."""
    from scipy.linalg import blas, lapack

    name = ("s" if matrix.dtype == np.float32 else "d") + name
    return getattr(blas, name, None) or getattr(lapack, name)


def add_rows(
    hessian: Floats, matrix: Floats, columns: Ints, scale: Floats, centre: Floats, wanted: float
) -> None:
    """Add A' diag(scale) A to the upper triangle, for A = matrix[:, columns].

    Each row is first shifted to be zero at `centre`, which steps that add to zero do not notice.
    Where there are far more than `wanted` rows, a sample in proportion to `scale` stands in.
    """
    syrk = _routine("syrk", hessian)
    if np.count_nonzero(scale) > 2 * wanted:
        chances = np.minimum(scale * (wanted / scale.sum()), 1.0)
        chances = np.minimum(chances * (wanted / chances.sum()), 1.0)
        scale = scale * np.diff(np.floor(np.cumsum(chances)), prepend=0.0) / (chances + 1e-300)
    curved, centre = np.flatnonzero(scale > 0), centre.astype(hessian.dtype)
    for part in blocks(len(curved), 400):
        rows = np.array(submatrix(matrix, curved[part], columns), hessian.dtype, order="C")
        rows -= (rows @ centre)[:, None]
        rows *= np.sqrt(scale[curved[part], None]).astype(hessian.dtype)
        syrk(1.0, rows.T, 1.0, hessian.T, lower=1, overwrite_c=1)


def bounded_step(hessian: Floats, gradient: Floats, weights: Floats) -> Step | None:
    """About minimise d'Hd / 2 + gradient @ d, over d that adds to zero with weights + d >= 0.

    Only the upper triangle of `hessian` is read, in its own precision, and it is overwritten. Each
    bound that is met borders the system with one row, so an exchange of bounds costs only a small
    Schur complement. None means that rounding won.
    """
    from scipy.linalg.lapack import dposv

    potrf, trsm, trsv = (_routine(name, hessian) for name in ("potrf", "trsm", "trsv"))
    size, diagonal = len(weights), hessian.diagonal().copy()
    factor, failed = potrf(hessian.T, lower=True, clean=False, overwrite_a=True)
    if failed or not np.isfinite(pivot := float((factor.diagonal() ** 2 / diagonal).min())):
        return None
    descent = trsv(factor, gradient @ weights - gradient, lower=1).astype(float)
    # Row 0 of the border is the sum, and row i + 1 is the weight `met[i]`.
    border = trsv(factor, np.ones(size), lower=1).astype(float)[None]
    schur, met = border @ border.T, np.zeros(0, dtype=int)
    idle, bordered = np.zeros((2, size), dtype=bool)
    for exchange in range(3 * EXCHANGES):
        held = np.flatnonzero(idle[met])
        rows, forces = np.append(0, held + 1), np.zeros(len(border))
        wanted = (border @ descent)[rows] + np.append(0.0, weights[met[held]])
        system = schur[rows].take(rows, axis=1).T
        _, forces[rows], failed = dposv(system, wanted, lower=True, overwrite_a=True)
        point = weights + trsv(factor, descent - forces @ border, lower=1, trans=1)
        if failed or not np.isfinite(point).all():
            return None
        point[idle] = 0.0
        outside = np.flatnonzero(point < 0)
        released = met[forces[1:] > 0] if exchange < EXCHANGES else met[:0]
        if not len(outside) + len(released):
            return Step(point / point.sum(), exchange, pivot)
        idle[released], idle[outside] = False, True
        if len(new := outside[~bordered[outside]]):
            units = np.zeros((len(new), size), hessian.dtype)
            units[np.arange(len(new)), new], bordered[new] = 1.0, True
            added = trsm(1.0, factor, units.T, lower=1, overwrite_b=1).T.astype(float, copy=False)
            border, met = np.vstack([border, added]), np.append(met, new)
            cross = added @ border.T
            schur = np.vstack([np.hstack([schur, cross[:, : len(schur)].T]), cross])
    return None
