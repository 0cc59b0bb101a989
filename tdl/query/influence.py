"""How much of an answer's sampling error is left once some totals are known.

To first order, an estimate that is calibrated to known totals varies as the residual of its
influence function does, after regression on theirs (Deville & Sarndal, 1992).
"""

from collections.abc import Sequence

import numpy as np

from tdl.arrays import Bools, Floats
from tdl.events import formulas
from tdl.events.polynomials import Form
from tdl.language.queries import Linear, Query
from tdl.model import qmc
from tdl.query.subsets import Subsets
from tdl.query.view import View

_POINTS = 2**14


class KnownTotals:
    """The influence functions of the queries `known`, on a sample of a view's rows."""

    def __init__(self, view: View, known: Sequence[str]) -> None:
        from tdl.language.parser import parse_query

        self._binder, mixture = view.binder, view.mixture
        self._rows = qmc.qmc_sample(mixture, range(len(mixture.columns)), _POINTS)
        lines = [self._of_query(parse_query(text)) for text in known]
        lines = [line / (line.std() or 1.0) for line in lines]
        basis, sizes, _ = np.linalg.svd(np.column_stack(lines), full_matrices=False)
        self._basis = basis[:, sizes > 1e-8 * sizes[0]]

    def left(
        self, kind: str, subsets: Subsets, subject: Form | Subsets | None, levels: Floats | None
    ) -> Floats:
        """The share of each subset's standard error that remains: sqrt(1 - R squared).

        The statistic is of a form, of being in the same place of other subsets, or of ones.
        """
        rows, found = self._rows, np.ones(len(subsets))
        values: Floats = np.ones(len(rows))
        if subject is not None and not isinstance(subject, Subsets):
            values = subject.evaluate(rows)
        for place in np.flatnonzero(subsets.masses[0] * _POINTS >= 1).tolist():
            if isinstance(subject, Subsets):
                values = 1.0 * subject.holds(place, rows)
            level = None if levels is None else levels[place]
            line = _influence(kind, subsets.holds(place, rows), values, level)
            if spread := line.std():
                found[place] = (line - self._basis @ (line @ self._basis)).std() / spread
        return found

    def _of_query(self, query: Query) -> Floats:
        rows, binder = self._rows, self._binder
        given = binder.event(query.condition) if query.condition else formulas.ALWAYS
        if isinstance(query.subject, Linear):
            values = binder.polynomial(query.subject).evaluate(rows)
        else:
            values = 1.0 * formulas.holds(binder.event(query.subject), rows)
        return _influence(query.kind, formulas.holds(given, rows), values, query.level)


def _influence(kind: str, inside: Bools, values: Floats, level: float | None) -> Floats:
    """Each row's influence on a statistic of the `values` that are `inside`, up to a factor."""
    inside = inside & ~np.isnan(values)
    if kind in ("count", "sum") or not inside.any():
        values = np.where(inside, values, 0)
        return np.asarray(values - values.mean())
    if kind in ("quantile", "tail_mean"):
        assert level is not None
        past = values - np.quantile(values[inside], level)
        beyond = np.maximum(past, 0) if level >= 0.5 else np.minimum(past, 0)
        values = beyond if kind == "tail_mean" else 1.0 * (past <= 0)
    return np.where(inside, values - values[inside].mean(), 0)
