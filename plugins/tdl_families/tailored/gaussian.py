"""Compiled Gaussian densities, tails and means in float32, of numbers or of vectors."""

from typing import Any

import numpy as np

from tdl.api import Floats, compiled, inlined
from tdl_families.tailored.lanes import if_over, magnitude, nearest_whole, two_to

F = np.float32


@inlined
def bell(z: Any) -> Any:
    """The standard Gaussian density to 4e-6 of itself, and never under 2e-17."""
    y = if_over(z * z, F(75), F(75), z * z) * F(-0.72134752)
    whole = nearest_whole(y)
    r = y - whole
    series = F(0.398942) + r * (
        F(0.27651596) + r * (F(0.09584498) + r * (F(0.02230755) + r * F(0.0038179)))
    )
    return series * two_to(whole)


@inlined
def mills(z: Any) -> Any:
    """P(Z > |z|) over the density: Abramowitz & Stegun 26.2.17."""
    t = F(1) / (F(1) + F(0.2316419) * magnitude(z))
    return t * (
        F(0.31938153)
        + t * (F(-0.356563782) + t * (F(1.781477937) + t * (F(-1.821255978) + t * F(1.330274429))))
    )


@compiled
def smoothed(edges: Floats, jumps: Floats, bends: Floats, gaussians: Floats, out: Floats) -> None:
    """Turn a broken line's height and slope at each centre into its mean under that Gaussian.

    The line's height `jumps`, and its slope `bends`, at the `edges`. `gaussians` holds the
    centres and the widths. On entry out[0] holds the heights, and out[1] the slopes times the
    widths. They become the mean and its derivatives by centre / width and by log width. A bend b at
    t widths from the centre adds b * width * (density(t) - |t| P(Z > |t|)) to the mean.
    """
    centre, width, mean, by_centre, by_width = gaussians[0], gaussians[1], out[0], out[1], out[2]
    for e in range(len(edges)):
        edge, jump, bend = edges[e], jumps[e], bends[e]
        for k in range(len(centre)):
            t = (edge - centre[k]) / width[k]
            height = bell(t)
            tail = height * mills(t)
            signed = tail if t > 0 else -tail
            mean[k] += jump * signed + bend * width[k] * (height - t * signed)
            by_centre[k] += jump * height + bend * width[k] * signed
            by_width[k] += (jump * t + bend * width[k]) * height
