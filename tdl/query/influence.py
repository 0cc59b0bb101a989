"""How much of an answer's sampling error is left once some totals are known.

To first order, an estimate that is calibrated to known totals varies as the residual of its
influence function does, after regression on theirs (Deville & Sarndal, 1992).
"""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Floats
from tdl.events import formulas
from tdl.events.formulas import Formula
from tdl.language.queries import Linear, Query
from tdl.model import qmc
from tdl.query.view import View

_POINTS = 2**14


class KnownTotals:
    """The influence functions of the queries `known`, on a sample of a view's rows."""

    def __init__(self, view: View, known: Sequence[str]) -> None:
        from tdl.language.parser import parse_query

        self._binder, mixture = view.binder, view.mixture
        self._rows = qmc.qmc_sample(mixture, range(len(mixture.columns)), _POINTS)
        lines = [self._influence(parse_query(text), formulas.ALWAYS) for text in known]
        lines = [line / (line.std() or 1.0) for line in lines]
        basis, sizes, _ = np.linalg.svd(np.column_stack(lines), full_matrices=False)
        self._basis = basis[:, sizes > 1e-8 * sizes[0]]

    def left(self, query: Query, given: Formula) -> float:
        """The share of the query's standard error that remains: sqrt(1 - R squared)."""
        line = self._influence(query, given)
        residual = line - self._basis @ (line @ self._basis)
        return float(residual.std() / line.std()) if line.std() else 1.0

    def _influence(self, query: Query, given: Formula) -> Floats:
        rows, binder = self._rows, self._binder
        inside = formulas.holds(given, rows)
        if query.condition:
            inside &= formulas.holds(binder.event(query.condition), rows)
        if isinstance(query.subject, Linear):
            values = binder.polynomial(query.subject).evaluate(rows)
            inside &= ~np.isnan(values)
        else:
            values = 1.0 * formulas.holds(binder.event(query.subject), rows)
        if query.kind in ("count", "sum") or not inside.any():
            values = np.where(inside, values, 0)
            return np.asarray(values - values.mean())
        if query.level is not None:
            past = values - np.quantile(values[inside], query.level)
            beyond = np.maximum(past, 0) if query.level >= 0.5 else np.minimum(past, 0)
            values = beyond if query.kind == "tail_mean" else 1.0 * (past <= 0)
        return np.where(inside, values - values[inside].mean(), 0)
