"""Quasi-Monte Carlo: evenly spread rows of a mixture, for integrals that have no closed form."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from tdl.arrays import Floats
from tdl.model.components import Uniforms
from tdl.model.mixture import Mixture
from tdl.threads import in_parallel

POINTS = 2**20
REPLICATES = 8
# An integral's error is this many standard errors of the mean of its replicates.
STANDARD_ERRORS = 4
_MOST_CELLS = 2**25


def uniforms(count: int, seed: int) -> Uniforms:
    """Richtmyer's sequence: multiples of a prime's square root, randomly shifted and folded.

    Any run of consecutive points is evenly spread, so each component can take a run.
    """

    def line(dimension: int) -> Floats:
        shift = np.random.default_rng(seed).random(dimension + 1)[-1]
        points = _strides(dimension.bit_length())[dimension] * np.arange(count) + shift
        points -= np.floor(points)
        return np.asarray(np.abs(2 * points - 1))

    return line


def picks(count: int, replicate: int) -> Floats:
    """Evenly spaced numbers in 0..1, which interleave with those of the other replicates."""
    return (np.arange(count) + (replicate + 0.5) / REPLICATES) / count


def replicate_size(points: int, columns: int) -> int:
    """The rows of one replicate, where all have up to `points`."""
    return max(1, min(points, _MOST_CELLS // columns) // REPLICATES)


def qmc_sample(mixture: Mixture, needed: Sequence[int], count: int, seed: int = 0) -> Floats:
    """Equally weighted rows, of which a column is the same whatever others are `needed`."""
    named = np.searchsorted(np.cumsum(mixture.weights)[:-1], picks(count, seed % REPLICATES))
    return mixture.components.rows(named, uniforms(count, seed), needed)


def replicates(mixture: Mixture, needed: Sequence[int], points: int = POINTS) -> list[Floats]:
    """Independent samples, whose spread measures their error."""
    size = replicate_size(points, len(mixture.columns))
    return in_parallel(lambda seed: qmc_sample(mixture, needed, size, seed), range(REPLICATES))


def pooled(estimates: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The mean of the replicates' estimates, and its error."""
    stacked = np.array(estimates)
    spread = stacked.std(axis=0, ddof=1) / np.sqrt(len(stacked))
    return stacked.mean(axis=0), STANDARD_ERRORS * spread


@cache
def _strides(bits: int) -> Floats:
    primes = (n for n in itertools.count(2) if all(n % d for d in range(2, int(n**0.5) + 1)))
    return np.asarray(np.sqrt(np.fromiter(primes, float, 2**bits)))
