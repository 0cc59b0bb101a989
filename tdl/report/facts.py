"""Each `known` fact before and after the fit, and what meeting them cost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tdl.arrays import Floats
from tdl.asking.binding import Form
from tdl.asking.view import View
from tdl.data.table import Table
from tdl.fitting.fit import Fit
from tdl.fitting.known import Known
from tdl.mixture import formulas
from tdl.mixture.events import Events
from tdl.mixture.formulas import Formula
from tdl.report.measuring import effective_rows


def describe_facts(fit: Fit) -> list[dict[str, Any]]:
    """In the order of their lines. `before` is the rows' own value, and `after` the model's."""
    spec, table = fit.plan.spec, fit.plan.table
    known = sorted(
        fit.plan.known,
        key=lambda k: (k.fact.span.source != spec.source, k.fact.span.source, k.fact.span.line),
    )
    before, after = np.empty((2, len(known)))
    shares: defaultdict[Formula, list[int]] = defaultdict(list)
    whole = View(replace(fit.mixture), tuple(range(len(table.columns))))
    for place, each in enumerate(known):
        if isinstance(each.subject, Form):
            before[place] = _statistic(table, each, each.subject)
            view = replace(whole, condition=each.condition)
            after[place] = view.statistic(each.subject, each.fact.query.level)[0]
        else:
            shares[each.condition].append(place)
    for condition, places in shares.items():
        events = [cast(Formula, known[place].subject) for place in places]
        units = np.array([known[place].unit for place in places])
        before[places] = units * _shares(table, events, condition)
        after[places] = units * replace(whole, condition=condition).probabilities(events)[0]
    return [
        {
            "query": each.fact.query.text,
            "target": each.fact.value,
            "within": each.tolerance(),
            "before": before[place],
            "after": after[place],
        }
        for place, each in enumerate(known)
    ]


def effective_sample_size(fit: Fit) -> float | None:
    """Kish's size of the rows under the fitted weights. A domain without rows has none."""
    table, weights = fit.plan.table, fit.solution.weights
    if table.domain:
        return None
    if fit.basis.holds_rows and fit.basis.spread is None and len(weights) == table.rows:
        return 1 / float(weights @ weights)
    # A component stands for several rows, which all gain or lose by the same factor.
    return effective_rows(table) / float(weights @ (weights / fit.basis.start))


def _shares(table: Table, events: Sequence[Formula], condition: Formula) -> Floats:
    inside = formulas.holds(condition, table.values)
    if not inside.any():
        return np.full(len(events), np.nan)
    weights = None if table.weights is None else table.weights[inside]
    totals = Events(events, table.columns).totals(table.values[inside], weights)
    return np.asarray(totals / (inside.sum() if weights is None else weights.sum()))


def _statistic(table: Table, known: Known, form: Form) -> float:
    inside = formulas.holds(known.condition, table.values)
    if not inside.any():
        return np.nan
    values, shares = form.evaluate(table.values[inside]), table.shares[inside]
    if (level := known.fact.query.level) is None:
        return float(np.average(values, weights=shares))
    return float(np.quantile(values, level, weights=shares, method="inverted_cdf"))
