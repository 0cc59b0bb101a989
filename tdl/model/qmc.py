"""Quasi-random rows of a mixture, for integrals that have no closed form."""

import itertools
from collections.abc import Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.model.components import Mixture
from tdl.threads import in_parallel

POINTS = 2**20
REPLICATES = 8
_MOST_CELLS = 2**25


def uniforms(dimensions: int, count: int, seed: int) -> Floats:
    """Shape (dimensions, count): multiples of the square roots of primes, shifted and folded.

    Any run of consecutive points is evenly spread, so each component can take a run.
    """
    shifts = np.random.default_rng(seed).random(dimensions)
    points = np.empty((dimensions, count))
    for line, stride, shift in zip(points, _strides(dimensions), shifts, strict=True):
        line[:] = _folded(stride, shift, count)
    return points


def picks(count: int, replicate: int) -> Floats:
    """Evenly spaced numbers in 0..1, which interleave with those of the other replicates."""
    return (np.arange(count) + (replicate + 0.5) / REPLICATES) / count


def replicates(mixture: Mixture, needed: Sequence[int], points: int = POINTS) -> list[Floats]:
    """Independent clouds of equally weighted rows, whose spread measures their error."""
    columns = len(mixture.columns)
    size = max(1, min(points, _MOST_CELLS // columns) // REPLICATES)
    if size not in mixture.clouds:
        mixture.clouds[size] = (
            set(),
            [np.full((columns, size), np.nan).T for _ in range(REPLICATES)],
        )
    drawn, clouds = mixture.clouds[size]
    # A column is drawn when it is first needed, and alike whatever else has been asked.
    if wanted := set(needed) - drawn:
        running, strides = np.cumsum(mixture.weights)[:-1], _strides(columns)

        def fill(seed: int) -> None:
            components = np.searchsorted(running, picks(size, seed))
            shifts = np.random.default_rng(seed).random(columns)
            for position in wanted:
                shares = _folded(strides[position], shifts[position], size)
                factor = mixture.components.factors[position]
                clouds[seed][:, position] = factor.cells(components, shares)

        in_parallel(fill, range(REPLICATES))
        drawn |= wanted
    return clouds


def pooled(estimates: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The mean of the replicates' estimates, and four standard errors of it."""
    stacked = np.array(estimates)
    return stacked.mean(axis=0), 4 * stacked.std(axis=0, ddof=1) / np.sqrt(len(stacked))


def _strides(dimensions: int) -> Floats:
    primes = (n for n in itertools.count(2) if all(n % d for d in range(2, int(n**0.5) + 1)))
    return np.asarray(np.sqrt(np.fromiter(primes, float, dimensions)))


def _folded(stride: float, shift: float, count: int) -> Floats:
    points = stride * np.arange(count) + shift
    points -= np.floor(points)
    return np.asarray(np.abs(2 * points - 1))
