"""Masses and densities of many Gaussians at many places, as (places, Gaussians) matrices."""

import math
import sys

import numpy as np
from scipy.special import log_ndtr, ndtr

from tdl.arrays import Floats

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def worth_compiling(entries: float) -> bool:
    """Whether a job of this many matrix entries repays the half second that numba takes to load."""
    return entries > (2e4 if "numba" in sys.modules else 2e6)


def mass(low: Floats, high: Floats, centres: Floats, widths: Floats) -> Floats:
    """P(low < z <= high), with full relative precision in both tails."""
    if worth_compiling(len(low) * len(centres)):
        from tdl.mixture import kernels

        out = np.empty((len(low), len(centres)))
        kernels.mass(low, high, centres, 1 / widths, kernels.TAIL_TABLE, out)
        return out
    start, end = _lower_tail(low, high, centres, widths)
    return np.asarray(ndtr(end) - ndtr(start))


def log_mass(low: Floats, high: Floats, centres: Floats, widths: Floats) -> Floats:
    """The log of `mass`, finite however far the interval lies."""
    start, end = _lower_tail(low, high, centres, widths)
    upper = log_ndtr(end)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = -np.expm1(log_ndtr(start) - upper)
        # Very far out, the two ends round to one number.
        share = np.where(share > 0, share, np.minimum((high - low)[:, None] / widths, 1))
        return np.asarray(upper + np.log(share))


def density(points: Floats, centres: Floats, widths: Floats) -> Floats:
    if worth_compiling(len(points) * len(centres)):
        from tdl.mixture import kernels

        out = np.empty((len(points), len(centres)))
        kernels.density(points, centres, 1 / widths, out)
        return out
    return np.asarray(np.exp(log_density(points, centres, widths)))


def log_density(points: Floats, centres: Floats, widths: Floats) -> Floats:
    z = (points[:, None] - centres) / widths
    np.clip(z, -1e150, 1e150, out=z)
    z *= z
    z *= -0.5
    z -= np.log(widths) + LOG_ROOT_TWO_PI
    return np.asarray(z)


def cdf_integral(points: Floats, centres: Floats, widths: Floats) -> Floats:
    """The integral of the distribution function from minus infinity to each point."""
    z = (points[:, None] - centres) / widths
    return np.asarray(widths * (z * ndtr(z) + np.exp(-0.5 * z * z - LOG_ROOT_TWO_PI)))


def _lower_tail(
    low: Floats, high: Floats, centres: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """The standardised ends, with an interval above its centre mirrored below it."""
    start = (low[:, None] - centres) / widths
    end = (high[:, None] - centres) / widths
    above = start > 0
    return np.where(above, -end, start), np.where(above, -start, end)
