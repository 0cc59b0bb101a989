"""Concentration inequalities, for the report's bound and for classes that give their own."""

import math

from tdl.arrays import Floats


def bernstein_margin(sample: Floats, width: float, risk: float) -> float:
    """How far the true mean may be above that of n independent values in a range of `width`.

    This is the empirical Bernstein bound of Maurer & Pontil (2009), which fails with a chance of
    at most `risk`: sqrt(2 var log(2 / risk) / n) + 7 width log(2 / risk) / (3 (n - 1)).
    """
    if (count := len(sample)) < 2:
        return width
    log = math.log(2 / risk)
    return math.sqrt(2 * sample.var(ddof=1) * log / count) + 7 * width * log / (3 * (count - 1))
