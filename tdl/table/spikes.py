"""Values of a stepped column that hold far more rows than the values near them."""

import numpy as np

from tdl.arrays import Floats
from tdl.schema.support import Tally
from tdl.table.table import Table

_STANDARD_ERRORS = 4.0
_NEAR = 8
_MOST = 12


def spiking_steps(table: Table, position: int, most: int = _MOST) -> Floats:
    """The grid positions with most rows in excess of the denser side of their neighbourhood."""
    column, cells = table.columns[position], table.values[:, position]
    if not column.step:
        return np.empty(0)
    tally = Tally.of(np.rint(column.steps(cells)), table.repeats if table.frequencies else None)
    steps, counts = tally.values, tally.counts
    running = np.r_[0, np.cumsum(counts)]
    first, last = np.searchsorted(steps, [steps - _NEAR, steps + _NEAR + 0.5])
    expected = np.maximum(running[:-1] - running[first], running[last] - running[1:]) / _NEAR
    clear = 2 * (np.sqrt(counts) - np.sqrt(expected)) > _STANDARD_ERRORS
    excess = np.where(clear, counts - expected, 0)
    heaviest = np.argsort(-excess)[:most]
    return np.asarray(steps[heaviest[clear[heaviest]]])
