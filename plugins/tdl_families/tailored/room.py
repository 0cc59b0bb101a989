"""How many bytes a tree's parameters may take."""

import math

import numpy as np

from tdl.api import Table, sample_rows
from tdl_families.tailored import search
from tdl_families.tailored.budget import Budget
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.likelihood import Rows
from tdl_families.tailored.rounding import mixture_of

_LEAST_BYTES = 100
# The spread is that of a mixture of so many states, on at most so many rows.
_STATES, _ROWS = 4, 2000


def room_for(frame: Frame, rows: Rows, budget: Budget) -> float:
    """What the size leaves, or less: the usual bytes, and those that give no row away."""
    task, settings, count = budget.task, budget.settings, budget.task.table.observations
    room = float(max(budget.size - budget.fixed(frame), 1))
    if not task.goals:
        return room
    if not (budget.firm or task.constrained):
        usual = settings.usual_bytes * (len(frame.latent) - 0.8) * math.sqrt(count)
        room = min(room, usual + _LEAST_BYTES)
    per_nat = settings.bytes_per_nat / settings.min_rows * count
    if settings.min_rows == 1 or per_nat >= room:
        return room
    # A label's first entry says little more than its count does.
    labels = sum(min(frame.outcomes(p), count / settings.min_rows) for p in frame.latent)
    return min(room, max(per_nat * _spread(frame, rows, task.table) + labels, _LEAST_BYTES))


def _spread(frame: Frame, rows: Rows, table: Table) -> float:
    """A robust deviation of the rows' log densities, from 1 to twice the root of the columns."""
    mixture = mixture_of(search.flat(frame, rows, _STATES), stand_ins=True)
    some = table.values[sample_rows(table, _ROWS, rows.rng)]
    logs = mixture.components.log_densities(some, score_gaps=True) + np.log(mixture.weights)
    low, high = np.quantile(np.maximum(np.logaddexp.reduce(logs, axis=1), -1e9), [0.16, 0.84])
    return float(np.clip((high - low) / 2, 1, 2 * math.sqrt(len(frame.latent))))
