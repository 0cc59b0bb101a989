"""Masses and densities of many Gaussians at many places, as (places, Gaussians) matrices."""

import math
from functools import cache
from typing import Any

import numpy as np

from tdl import jit
from tdl.arrays import Floats, Ints
from tdl.optional import available

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# No standardised distance is taken as more than this, so that its square is finite.
_FARTHEST = 1e150

_NODES_PER_UNIT = 128
_REACH = 39.0
_NODES = np.arange(_REACH * _NODES_PER_UNIT + 1) / _NODES_PER_UNIT
# The tail and the density at each node. A query then needs no SciPy, which is slow to load.
TAIL_TABLE = np.column_stack(
    [
        [math.erfc(z) / 2 for z in (_NODES * math.sqrt(0.5)).tolist()],
        np.exp(-0.5 * _NODES**2 - LOG_ROOT_TWO_PI),
    ]
).ravel()
# `scores` has a cubic for each run of shares that differ only in this many of their bits.
LEAST_SHARE, _LOW_BITS = 2.0**-53, 45
_FIRST_CUBIC = int(np.float64(LEAST_SHARE).view(np.int64)) >> _LOW_BITS


def worth_compiling(entries: float) -> bool:
    """Whether a job of this many matrix entries repays the time that numba takes to load.

    If it does, the compiled loops are loaded. Once any are, much smaller jobs use them too.
    """
    return entries > (2e4 if jit.loaded() else 2e6) and available("tdl.model.loops")


def taylor_step(z: Any) -> tuple[Any, Any]:
    """The node of `TAIL_TABLE` nearest |z|, and s in P(Z > |z|) = its tail - s * its density.

    It serves arrays here and single numbers in `loops`, which so agree to the last bit.
    """
    z = np.fmin(np.abs(z), _REACH)
    node = np.int32(z * _NODES_PER_UNIT + 0.5)
    at = node * (1 / _NODES_PER_UNIT)
    h = z - at
    square = at * at
    series = 1 + h * (-0.5 * at + h * ((square - 1) * (1 / 6) - h * at * (square - 3) * (1 / 24)))
    return node, h * series


def _tail(z: Floats) -> Floats:
    node, step = taylor_step(z)
    return np.asarray(TAIL_TABLE.take(2 * node) - TAIL_TABLE.take(2 * node + 1) * step)


def cdf(z: Floats) -> Floats:
    """The standard Gaussian's distribution function."""
    if worth_compiling(np.size(z) / 4):
        from tdl.model import loops

        out = np.empty(z.shape)
        loops.cdf(z.ravel(), TAIL_TABLE, out.ravel())
        return out
    tails = _tail(z)
    return np.where(z > 0, 1 - tails, tails)


def quantile(shares: Floats) -> Floats:
    """The inverse of `cdf`, kept finite."""
    shares = np.clip(shares, 1e-300, 1 - 1e-16)
    if available("scipy.special"):
        from scipy.special import ndtri

        return np.asarray(ndtri(shares))
    return _newton_quantile(shares)


def _newton_quantile(shares: Floats) -> Floats:
    # A rough start in the nearer tail, and then Newton's steps on the log of that tail.
    logs = np.log(np.minimum(shares, 1 - shares))
    z = np.interp(-logs, -np.log(TAIL_TABLE[:-400:2]), _NODES[:-200])
    for _ in range(2):
        tails = _tail(z)
        z += (np.log(tails) - logs) * tails * np.exp(0.5 * z * z + LOG_ROOT_TWO_PI)
    return np.asarray(np.where(shares < 0.5, -z, z))


def scores(shares: Floats, named: Ints, centres: Floats, widths: Floats) -> Floats:
    """The quantile of each of the `named` Gaussians at its share, to 1e-10 of a width."""
    if worth_compiling(4 * min(len(shares), 1e5)):
        from tdl.model import loops

        out = np.empty(len(shares))
        loops.scores(shares, named, centres, widths, _cubics(), out)
        return out
    bits = np.maximum(np.minimum(shares, 1 - shares), LEAST_SHARE).view(np.int64)
    cubic, x = cubic_place(bits)
    a, b, c, d = _cubics()[cubic].T
    z = np.copysign(a + x * (b + x * (c + x * d)), shares - 0.5)
    return np.asarray(centres[named] + widths[named] * z)


def cubic_place(bits: Any) -> tuple[Any, Any]:
    """From the bits of a share: its line of `_cubics`, and its place from 0 to 1 along that."""
    return (bits >> _LOW_BITS) - _FIRST_CUBIC, (bits & (2**_LOW_BITS - 1)) * 0.5**_LOW_BITS


@cache
def _cubics() -> Floats:
    """Hermite's cubics through the quantiles of the shares up to a half whose low bits are 0."""
    last = np.float64(0.5).view(np.int64) >> _LOW_BITS
    shares = (np.arange(_FIRST_CUBIC, last + 2) << _LOW_BITS).view(float)
    z = _newton_quantile(shares)
    slopes, rise = np.exp(0.5 * z * z + LOG_ROOT_TWO_PI), np.diff(z)
    start, end = slopes[:-1] * np.diff(shares), slopes[1:] * np.diff(shares)
    return np.column_stack([z[:-1], start, 3 * rise - 2 * start - end, start + end - 2 * rise])


def mass(low: Floats, high: Floats, centres: Floats, widths: Floats) -> Floats:
    """P(low < z <= high), with full relative precision in both tails."""
    if worth_compiling(len(low) * len(centres)):
        from tdl.model import loops

        out = np.empty((len(low), len(centres)))
        loops.mass(low, high, centres, 1 / widths, TAIL_TABLE, out)
        return out
    edges, places = np.concatenate([low, high]), np.arange(2 * len(low))
    if len(low) > 2:
        # Intervals that meet share the tails at their edge.
        edges, places = np.unique(edges, return_inverse=True)
    z = (edges[:, None] - centres) * (1 / widths)
    first, second = _tail(z)[places.reshape(2, -1)]
    across = (low[:, None] <= centres) & (high[:, None] > centres)
    return np.asarray(np.where(across, 1 - first - second, np.abs(first - second)))


def log_mass(low: Floats, high: Floats, centres: Floats, widths: Floats) -> Floats:
    """The log of `mass`, finite however far the interval lies."""
    from scipy.special import log_ndtr

    start, end = ((edges[:, None] - centres) / widths for edges in (low, high))
    # An interval above its centre is mirrored below it, where the log is precise.
    start, end = np.maximum(np.where(start > 0, (-end, -start), (start, end)), -_FARTHEST)
    upper = log_ndtr(end)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = -np.expm1(log_ndtr(start) - upper)
        # Very far out, the two ends round to one number.
        share = np.where(share > 0, share, np.minimum((high - low)[:, None] / widths, 1))
        return np.asarray(upper + np.log(share))


def density(points: Floats, centres: Floats, widths: Floats) -> Floats:
    """Shape (points, Gaussians)."""
    if worth_compiling(len(points) * len(centres)):
        from tdl.model import loops

        out = np.empty((len(points), len(centres)))
        loops.density(points, centres, 1 / widths, out)
        return out
    return np.asarray(np.exp(log_density(points, centres, widths)))


def log_density(points: Floats, centres: Floats, widths: Floats) -> Floats:
    """The log of `density`, finite however far a point lies."""
    z = (points[:, None] - centres) / widths
    np.clip(z, -_FARTHEST, _FARTHEST, out=z)
    z *= z
    z *= -0.5
    z -= np.log(widths) + LOG_ROOT_TWO_PI
    return np.asarray(z)
