"""The pairs of columns whose cross-tab the model has most wrong."""

import itertools
from typing import Any

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events.boxes import Boxes
from tdl.events.cross_tabs import cell_numbers, column_cells
from tdl.fitting.fit import Fit
from tdl.report.edges import briefly
from tdl.table.table import Table

# In a wider table only the columns that calibration found worst are paired.
MOST_COLUMNS, _CELLS, _LABELS, _SHOWN = 20, 12, 30, 3


def worst_pairs(fit: Fit, sample: Table) -> list[dict[str, Any]]:
    """By total variation from the rows held, each with the query of its worst cell."""
    table, accuracy = fit.plan.table, fit.about.accuracy
    assert accuracy is not None
    positions = np.sort(np.argsort(-accuracy.misfits[1], kind="stable")[:MOST_COLUMNS]).tolist()
    shares, cells, codes = table.shares, {}, {}
    for p in positions:
        most = _CELLS if table.columns[p].numeric else _LABELS
        some = slice(None, None, 1 + len(shares) // 50_000)
        own = column_cells(table.columns[p], table.values[some, p], shares[some], most)
        if len(own.box) > 1:
            cells[p] = own
            codes[p] = [cell_numbers(own, rows.values[:, p]) + 1 for rows in (table, sample)]

    def counted(first: int, second: int, which: int, weights: Floats) -> Floats:
        shape = len(cells[first].box) + 1, len(cells[second].box) + 1
        cell: Ints = codes[first][which] * shape[1] + codes[second][which]
        return np.asarray(np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape)[1:, 1:])

    found = []
    for a, b in itertools.combinations(cells, 2):
        true, model = counted(a, b, 0, shares), fit.mixture.cross_tab(a, cells[a], b, cells[b])
        found.append((float(np.abs(model - true).sum() / 2), a, b, true, model))
    pairs = []
    for distance, a, b, true, model in sorted(found, key=lambda pair: -pair[0])[:_SHOWN]:
        i, j = divmod(int(np.abs(model - true).argmax()), true.shape[1])
        clauses = {p: cells[p].take(np.array([n]), np.zeros(1, int)) for p, n in ((a, i), (b, j))}
        pairs.append(
            {
                "columns": [table.columns[a].name, table.columns[b].name],
                "distance": distance,
                "sample_distance": np.abs(counted(a, b, 1, sample.shares) - true).sum() / 2,
                "query": f"count({briefly(Boxes(1, clauses), 0, table)})",
                "model": fit.plan.population * model[i, j],
                "table": fit.plan.population * true[i, j],
            }
        )
    return pairs
