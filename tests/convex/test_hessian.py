"""Both factorisations of the presolve's Hessian, against NumPy's inverse."""

import numpy as np
import pytest

from tdl.convex.hessian import Dense, Envelope, Sparse

SIZE, DAMPING = 700, 1e-3


def kernel(width):
    points = np.random.default_rng(0).random((SIZE, 2))
    squares = ((points[:, None] - points) ** 2).sum(axis=2)
    return np.exp(-squares / (2 * width**2)) + DAMPING * np.eye(SIZE)


def assert_inverts(factor, hessian):
    lines = np.vstack([np.eye(SIZE)[[400, 555]], np.random.default_rng(1).normal(size=SIZE)])
    halves = np.vstack([factor.solve(lines[:2]), factor.solve(lines[2:])])
    wanted = np.linalg.solve(hessian, lines.T)
    np.testing.assert_allclose(halves @ halves.T, lines @ wanted, rtol=1e-7, atol=1e-8)
    np.testing.assert_allclose(factor.solve_transposed(halves[2]), wanted[:, 2], atol=1e-6)


@pytest.mark.parametrize("count", [0, 30])
def test_a_narrow_kernel_is_factorised_without_its_small_entries(count):
    full, rows = kernel(0.015), np.random.default_rng(2).normal(size=(count, SIZE))
    small = full * (full <= 1e-4)
    envelope = Envelope.of(np.triu(full), 1e-4, count)
    assert len(envelope.entries) < SIZE**2 / 10
    thinned = full - small + np.diag(small.sum(axis=1))
    assert_inverts(Sparse.of(envelope, [rows[:10], rows[10:]]), thinned + rows.T @ rows)


def test_a_wide_kernel_is_factorised_whole():
    full, rows = kernel(0.2), np.random.default_rng(2).normal(size=(30, SIZE))
    assert Envelope.of(np.triu(full), 1e-4, len(rows)) is None
    hessian = full + 1e-6 * full[0, 0] + rows.T @ rows
    assert_inverts(Dense.of(np.triu(full), [rows[:10], rows[10:]]), hessian)


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    upper = np.eye(SIZE) + 2 * np.eye(SIZE, k=1)
    assert Sparse.of(Envelope.of(upper, 1e-4, 0), []) is None
    assert Dense.of(upper, []) is None
