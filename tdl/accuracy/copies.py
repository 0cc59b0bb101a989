"""Whether a mixture's samples give back single rows of its table."""

import math

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events.conditioning import Conditioned
from tdl.events.formulas import ALWAYS
from tdl.model.mixture import Mixture
from tdl.table.scales import location_and_scale
from tdl.table.table import Table

# A point copies a row if it is this much nearer to it than any other row is.
_NEARER = 0.5
# The share of copies, beyond what real rows show of each other, at which a model holds rows.
_TOLERATED = 0.05
_MOST_POINTS, _LEAST_POINTS, _WORK = 600, 100, 15_000_000


def copies_rows(mixture: Mixture, table: Table, rng: np.random.Generator) -> bool:
    """Whether samples copy rows clearly more often than new rows of the population would.

    Each real row, with itself left out, stands for a new row. The excess must be over both
    `_TOLERATED` and three standard errors. A mixture with few states cannot have so much.
    """
    size, width = table.values.shape
    if size < 3 or max(mixture.components.states) < _TOLERATED * size:
        return False
    scales = [
        1 / location_and_scale(table, p)[1] if column.numeric else 1.0
        for p, column in enumerate(table.columns)
    ]
    count = int(np.clip(_WORK // (size * width), _LEAST_POINTS, _MOST_POINTS))
    sampled = Conditioned(mixture, ALWAYS).sample(count, rng)
    real, rows = rng.permutation(size)[:count], table.values * scales
    model = _copied(sampled * scales, rows, np.empty((count, 0), int))
    chance = _copied(rows[real], rows, real[:, None])
    noise = math.sqrt(model * (1 - model) / count + chance * (1 - chance) / len(real))
    return model - chance > max(_TOLERATED, 3 * noise)


def _copied(points: Floats, rows: Floats, excluded: Ints) -> float:
    """The share of the points that copy a row, where each has some rows `excluded`."""
    nearest, distance = _nearest(points, rows, excluded)
    isolation = _nearest(rows[nearest], rows, np.column_stack([excluded, nearest]))[1]
    return float(np.mean(distance < _NEARER * isolation))


def _nearest(points: Floats, rows: Floats, excluded: Ints) -> tuple[Ints, Floats]:
    """Gower's distance: each column adds its difference up to 1, which other labels and gaps do."""
    distances = np.zeros((len(points), len(rows)), np.float32)
    for own, cells in zip(points.T, rows.T, strict=True):
        origin = np.nan_to_num(np.fmin.reduce(cells))
        a, b = (np.nan_to_num(x - origin, nan=-1e30).astype(np.float32) for x in (own, cells))
        distances += np.minimum(np.abs(a[:, None] - b), 1)
    np.put_along_axis(distances, excluded, np.inf, axis=1)
    return distances.argmin(axis=1), distances.min(axis=1).astype(float)
