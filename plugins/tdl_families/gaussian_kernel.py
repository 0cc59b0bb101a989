"""The Gaussian kernel between two sets of points."""

from collections.abc import Callable

import numpy as np

from tdl.api import Floats, Ints


def log_kernel(first: Floats, second: Floats) -> Floats:
    """Minus half the squared distance between every pair of rows."""
    if _far(first):
        from scipy.spatial.distance import cdist

        return np.asarray(-0.5 * cdist(first, second, "sqeuclidean"))
    exponent = np.matmul(*_factors(first, second))
    return np.asarray(np.minimum(exponent, 0, out=exponent))


def log_kernel_among(points: Floats) -> Callable[[Ints, Ints | slice], Floats]:
    """`log_kernel` between any two sets of these points, with the shared work done once."""
    if _far(points):
        return lambda first, second: log_kernel(points[first], points[second])
    left, right = _factors(points, points)
    return lambda first, second: left[first] @ right[:, second]


def _far(points: Floats) -> bool:
    """Far from the origin, expanding the square would lose the digits that matter."""
    return bool(np.abs(points).max(initial=0) > 1e3)


def _factors(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Two matrices whose product is minus half the squared distance between every pair of rows."""
    left = np.column_stack([first, -0.5 * (first**2).sum(axis=1), np.ones(len(first))])
    return left, np.vstack([second.T, np.ones(len(second)), -0.5 * (second**2).sum(axis=1)])


def flushed_exp(exponent: Floats, floor: float = -69.0) -> Floats:
    """In place, with tiny results made zero: products of them are very slow."""
    kept = exponent > floor
    np.exp(np.maximum(exponent, floor, out=exponent), out=exponent)
    return np.asarray(np.multiply(exponent, kept, out=exponent))
