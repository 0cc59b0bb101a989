"""Quasi-random rows of a mixture, for integrals that have no closed form."""

import itertools
from collections.abc import Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.mixture.components import Mixture
from tdl.threads import in_parallel

POINTS = 2**20
REPLICATES = 8
_MOST_CELLS = 2**25


def uniforms(dimensions: int, count: int, seed: int) -> Floats:
    """Shape (dimensions, count): multiples of the square roots of primes, shifted and folded.

    Any run of consecutive points is evenly spread, so each component can take a run.
    """
    primes = (n for n in itertools.count(2) if all(n % d for d in range(2, int(n**0.5) + 1)))
    strides = np.sqrt(np.fromiter(primes, float, dimensions))[:, None]
    points = strides * np.arange(count) + np.random.default_rng(seed).random((dimensions, 1))
    points -= np.floor(points)
    return np.asarray(np.abs(2 * points - 1))


def picks(count: int, replicate: int) -> Floats:
    """Evenly spaced numbers in 0..1, which interleave with those of the other replicates."""
    return (np.arange(count) + (replicate + 0.5) / REPLICATES) / count


def replicates(mixture: Mixture, needed: Sequence[int], points: int = POINTS) -> list[Floats]:
    """Independent clouds of equally weighted rows, whose spread measures their error."""
    key = (tuple(needed), points)
    if key not in mixture.clouds:
        size = min(points, _MOST_CELLS // len(mixture.columns)) // REPLICATES
        running = np.cumsum(mixture.weights)[:-1]

        def cloud(seed: int) -> Floats:
            components = np.searchsorted(running, picks(size, seed))
            return mixture.components.rows(components, uniforms(len(needed), size, seed), needed)

        mixture.clouds.clear()
        mixture.clouds[key] = in_parallel(cloud, range(REPLICATES))
    return mixture.clouds[key]


def pooled(estimates: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The mean of the replicates' estimates, and three standard errors of it."""
    stacked = np.array(estimates)
    return stacked.mean(axis=0), 3 * stacked.std(axis=0, ddof=1) / np.sqrt(len(stacked))
