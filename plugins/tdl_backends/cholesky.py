"""Solving with a matrix that is positive semidefinite only up to rounding."""

from collections.abc import Callable

import numpy as np

from tdl.api import Floats, SolverError


def factorise(matrix: Floats) -> Callable[[Floats], Floats]:
    """A function that solves with `matrix`, whose diagonal is raised in place as far as needed.

    It is Cholesky's factorisation of matrix + shift * diag(matrix), at the least shift that works.
    """
    from scipy.linalg.blas import dtrsv
    from scipy.linalg.lapack import dpotrf

    diagonal = matrix.diagonal().copy()
    for shift in (1e-15, 1e-13, 1e-11, 1e-8, 1e-5, 1e-2):
        np.fill_diagonal(matrix, diagonal * (1 + shift))
        # The transpose is the same matrix in the memory order that LAPACK wants.
        factor, failed = dpotrf(np.asarray(matrix.T, float), lower=True, clean=False)
        if not failed:
            break
    else:
        raise SolverError("the quadratic term is not positive semidefinite")

    def solve(right: Floats) -> Floats:
        half = dtrsv(factor, np.asarray(right, float), lower=1)
        return np.asarray(dtrsv(factor, half, lower=1, trans=1))

    return solve
