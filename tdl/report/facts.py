"""Each `known` fact before and after the fit, and what meeting them cost."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np

from tdl.arrays import Bools
from tdl.events import formulas
from tdl.events.binding import LinearForm
from tdl.events.formulas import Formula
from tdl.fitting.description import effective_size
from tdl.fitting.fit import Fit
from tdl.known.facts import Known
from tdl.query.view import View
from tdl.table.table import Table

_CACHED_TERMS = 256


def describe_facts(fit: Fit) -> list[dict[str, Any]]:
    """In the order of their lines. `before` is the rows' own value, and `after` the model's."""
    spec, table = fit.plan.spec, fit.plan.as_read
    known = sorted(
        fit.plan.known,
        key=lambda k: (k.fact.span.source != spec.source, k.fact.span.source, k.fact.span.line),
    )
    sample, after = _Sample(table), np.empty(len(known))
    shares: defaultdict[Formula, list[int]] = defaultdict(list)
    whole = View.of(replace(fit.mixture))
    for place, each in enumerate(known):
        if isinstance(each.subject, LinearForm) and each.fact.query.kind == "sum":
            after[place] = each.population * whole.total(each.subject, each.summed)[0]
        elif isinstance(each.subject, LinearForm):
            view = replace(whole, condition=each.condition)
            after[place] = view.statistic(each.subject, each.fact.query.level)[0]
        else:
            shares[each.condition].append(place)
    for condition, places in shares.items():
        events = [cast(Formula, known[place].subject) for place in places]
        units = np.array([known[place].unit for place in places])
        after[places] = units * replace(whole, condition=condition).probabilities(events)[0]
    return [
        {
            "query": each.fact.query.text,
            "target": each.shown(each.fact.value),
            "within": each.tolerance(),
            "before": each.shown(np.nan if table.domain else sample.value(each)),
            "after": each.shown(after[place]),
        }
        for place, each in enumerate(known)
    ]


def unmet_notes(facts: list[dict[str, Any]]) -> list[str]:
    """A note on the totals of zero for which a Gaussian's tail leaves a little."""
    left = [own for own in facts if own["target"] == own["within"] == 0 and own["after"] > 1e-5]
    left = [own for own in left if own["query"].lower().startswith(("p", "count"))]
    return [f"the model keeps a fraction of a row in {own['query']}" for own in left]


def effective_sample_size(fit: Fit) -> float | None:
    """Kish's size of the rows under the fitted weights. A domain without rows has none."""
    plan = fit.plan
    return None if plan.table.domain else effective_size(plan, fit.basis, fit.solution.weights)


def describe_weights(fit: Fit) -> dict[str, Any] | None:
    """The corrected weights: Kish's design effect, and their range over the starting weights."""
    if not (correction := fit.plan.correction) or correction.table.domain:
        return None
    table, shares = correction.table, correction.projection.weights
    ratios, weights = shares / table.shares, shares * len(shares) * fit.plan.population / table.rows
    rows = table.total if table.frequencies else table.rows
    return {
        "design_effect": rows / effective_size(fit.plan, fit.basis, shares),
        "least": weights.min(),
        "most": weights.max(),
        "least_ratio": ratios.min(),
        "most_ratio": ratios.max(),
    }


class _Sample:
    """The rows' own answers. Many totals share a few terms, so each term is tested once."""

    def __init__(self, table: Table) -> None:
        self._values, self._shares = table.values, table.shares
        self._holds = lru_cache(_CACHED_TERMS)(lambda term: formulas.holds(term, table.values))

    def value(self, known: Known) -> float:
        """NaN if no row meets the fact's condition."""
        inside = self._inside(formulas.every(known.condition, known.summed))
        if not inside.any():
            return np.nan
        if not isinstance(known.subject, LinearForm):
            both = inside & self._inside(known.subject)
            return known.unit * float(self._shares.sum(where=both) / self._shares.sum(where=inside))
        values, shares = known.subject.evaluate(self._values[inside]), self._shares[inside]
        if known.fact.query.kind == "sum":
            return known.population * float(values @ shares)
        if (level := known.fact.query.level) is None:
            return float(np.average(values, weights=shares))
        return float(np.quantile(values, level, weights=shares, method="inverted_cdf"))

    def _inside(self, event: Formula) -> Bools:
        inside = np.ones(len(self._values), bool)
        for term in formulas.terms(event):
            inside &= self._holds(term)
        return inside
