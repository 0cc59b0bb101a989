"""One factor's log density at cells, and at the clauses that stand for the cells of a rule."""

from dataclasses import replace

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.numeric import Numeric
from tdl.schema.columns import Column


def of_cells(factor: Numeric | Categorical, cells: Floats, score_gaps: bool, exact: bool) -> Floats:
    """Shape (cells, states). A missing cell counts as 1, or with `score_gaps` as its chance."""
    distinct, line = np.unique(cells, return_inverse=True)
    table = factor.log_densities(distinct[~np.isnan(distinct)], exact)
    if len(table) < len(distinct):
        gap = factor.missing if score_gaps else None
        table = np.vstack([table, np.zeros(len(factor)) if gap is None else np.log(gap)])
    return np.asarray(table[line])


def around(column: Column, cells: Floats, score_gaps: bool) -> Clauses:
    """For each cell, the clause that holds it alone."""
    box = np.flatnonzero(~np.isnan(cells) | (score_gaps and column.gaps))
    cells, gaps = cells[box], np.isnan(cells[box])
    if not column.numeric:
        known = np.flatnonzero(cells >= 0)
        return Choices.listing(column, box, known, cells[known].astype(int), gaps)
    low, high = np.where(gaps, [[np.inf], [-np.inf]], cells)
    return replace(Ranges.covering(column, box, low, high), missing=gaps)


def massless(column: Column, clauses: Clauses) -> Bools:
    """Which clauses hold just one real value, which has a density and no mass."""
    if not isinstance(clauses, Ranges) or column.step:
        return np.zeros(len(clauses.box), bool)
    single = (clauses.low == clauses.high) & ~clauses.missing
    return np.asarray(single & ~np.isin(clauses.low, column.atoms))


def of_clauses(factor: Numeric | Categorical, clauses: Clauses, exact: bool) -> Floats:
    """Shape (clauses, states): the log of each one's mass, or of its density if `massless`."""
    logs = np.log(factor.probabilities(clauses))
    if isinstance(clauses, Ranges):
        # One value is scored as a cell, whose log is finite however far out it lies.
        column = factor.column
        first, last = column.values_within(clauses.low, clauses.high)
        single = (first == last) & ~clauses.missing
        logs[single] = factor.log_densities(first[single], exact) + np.log(column.step or 1.0)
    return np.asarray(logs)
