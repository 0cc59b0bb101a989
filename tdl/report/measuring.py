"""A mixture's expectations of counted functions, at no more cost than their error deserves."""

from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats
from tdl.events.functions import Functions
from tdl.fitting.drawing import Counted
from tdl.model import qmc
from tdl.model.mixture import Mixture
from tdl.table.table import Table
from tdl.threads import in_parallel

# Functions times components, past which a sample is cheaper than a closed form.
EXACT_ENTRIES = 20_000_000
LEAST_POINTS, MOST_POINTS = 2**13, 2**19
# The most that a sample may cost: functions times points times `Functions.cost`, which is for
# a few columns.
_MOST_WORK, _FEW_COLUMNS = 5.5e7, 3
# An integration error is three standard errors. At this share of the measured error, it
# shifts that by a few percent at most.
_TOLERATED = 0.6
_SPREAD_ROWS = 1000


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
    # A copy, so that the samples are not kept alive by the user's density.
    mixture = replace(mixture)
    if len(functions) * len(mixture.weights) <= EXACT_ENTRIES:
        return functions.integrate(mixture, points)
    replicates = qmc.replicates(mixture, functions.needs(mixture.columns), points)
    values, errors = qmc.pooled(
        in_parallel(lambda rows: functions.totals(rows, None) / len(rows), replicates)
    )
    return values, np.maximum(errors, 3 / sum(map(len, replicates)))


def sampling_noise(table: Table, counted: Counted) -> float:
    """About how far the table's own means are from the truth, in mean absolute error."""
    functions, targets = counted.functions, counted.targets
    if functions.indicators:
        variances = np.maximum(targets * (1 - targets), 0)
    else:
        most = max(20, min(_SPREAD_ROWS, 5_000_000 // len(functions)))
        some = table.take(np.arange(0, len(table.values), -(-len(table.values) // most)))
        variances = some.shares @ (functions.checked(some.values) - targets) ** 2
    return float(np.sqrt(2 / np.pi * variances / table.observations).mean())
