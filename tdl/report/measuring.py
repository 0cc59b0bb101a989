"""A mixture's expectations of counted functions, at no more cost than their error deserves."""

from dataclasses import dataclass

import numpy as np

from tdl.arrays import Floats
from tdl.events.functions import Functions
from tdl.fitting.drawing import Counted
from tdl.model import qmc
from tdl.model.mixture import Mixture
from tdl.table.table import Table

# Functions times components, past which a sample is cheaper than a closed form.
EXACT_ENTRIES = 20_000_000
LEAST_POINTS, MOST_POINTS = 2**13, 2**19
# The most that a sample may cost: functions times points times `Functions.cost`, which is for
# a few columns.
_MOST_WORK, _FEW_COLUMNS = 5.5e7, 3
# An integration error is four standard errors. At this share of the measured error, it
# shifts that by a few percent at most.
_TOLERATED = 0.6


@dataclass(frozen=True, eq=False)
class Measured:
    """Each function's expectation under a model, its integration error, and the table's mean."""

    functions: Functions
    values: Floats
    errors: Floats
    targets: Floats

    @property
    def misses(self) -> Floats:
        return np.abs(self.values - self.targets)

    @property
    def mean(self) -> float:
        return float(self.misses.mean())

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.misses**2)))


def measure(mixture: Mixture, counted: Counted) -> Measured:
    """Exact where that is cheap. Otherwise the sample grows until its noise matters little."""
    functions, points = counted.functions, LEAST_POINTS
    width = max(len(functions.needs(mixture.columns)) / _FEW_COLUMNS, 1)
    most = min(MOST_POINTS, _MOST_WORK / (functions.cost * len(functions) * width))
    while True:
        measured = Measured(functions, *_integrate(functions, mixture, points), counted.targets)
        excess = float(measured.errors.mean()) / max(_TOLERATED * measured.mean, 1e-12)
        if excess <= 1 or 2 * points > most:
            return measured
        # A quasi-random sample's error falls about as its size to the power -2/3.
        points *= 2 ** int(min(np.ceil(1.5 * np.log2(excess) + 0.5), np.log2(most / points)))


def _integrate(functions: Functions, mixture: Mixture, points: int) -> tuple[Floats, Floats]:
    if len(functions) * len(mixture.weights) <= EXACT_ENTRIES:
        return functions.integrate(mixture, points)
    return functions.averages(qmc.replicates(mixture, functions.needs(mixture.columns), points))


def sampling_noise(table: Table, counted: Counted) -> float:
    """About how far the table's own means are from the truth, in mean absolute error."""
    variances = counted.functions.variances(table.values, table.shares, counted.targets)
    return float(np.sqrt(2 / np.pi * variances / table.observations).mean())
