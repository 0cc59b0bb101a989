"""Known facts as bands on the weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from tdl.arrays import Floats
from tdl.convex.problem import Band, Matrix
from tdl.errors import SpecError
from tdl.events import formulas
from tdl.events.binding import Binder, LinearForm
from tdl.known.facts import Known
from tdl.known.measures import NEGLIGIBLE, Measure

# A condition keeps at least this share of the mass that it starts with.
KEPT_SHARE = 0.01
# Where a quantile's value has mass of its own, its level is passed by this much, to settle a tie.
_CLEARANCE = 1e-6


class FactBands:
    """The bands of some facts on one measure, at any common widening of their tolerances.

    A fact bounds a ratio, N w / D w, where D is its condition's probability. That is the linear
    (N - bound * D) w <= 0, which is divided by the starting D w to stay in the fact's units.
    """

    def __init__(self, known: Sequence[Known], measure: Measure) -> None:
        self.known, self._measure = known, measure
        conditions = {own: n for n, own in enumerate(dict.fromkeys(k.condition for k in known))}
        self._condition = np.array([conditions[fact.condition] for fact in known], int)
        self._denominators = measure.probabilities(list(conditions))
        self._starts = self._denominators @ measure.start
        for fact, start in zip(known, self._starts[self._condition], strict=True):
            if not start > NEGLIGIBLE:
                message = "this fact's condition has no mass in the sample, so it cannot be met"
                hint = "on a real column, condition on a range and not on one value"
                raise SpecError(message, fact.fact.span, hint)
        shares = {i: k.share for i, k in enumerate(known) if k.fact.query.kind in ("P", "count")}
        self._shares, self._values = list(shares), np.array([own[1] for own in shares.values()])
        self._numerators = measure.probabilities([event for event, _ in shares.values()])
        self._means = {
            i: _excess(fact, measure)[None]
            for i, fact in enumerate(known)
            if fact.fact.query.kind in ("mean", "sum")
        }

    def at(self, widening: float) -> tuple[list[Band], list[list[int]]]:
        """The bands, and for each row of each the fact that it comes from."""
        from scipy import sparse

        known, values, pieces = self.known, self._values, []
        slack = np.array([known[i].tolerance(widening) / known[i].unit for i in self._shares])
        pieces.append((self._numerators, self._shares, values - slack, values + slack))
        for i, row in self._means.items():
            slack = np.array([known[i].tolerance(widening) / known[i].unit])
            pieces.append((sparse.csr_array(row / known[i].unit), [i], -slack, slack))
        for i, fact in enumerate(known):
            if (level := fact.fact.query.level) is not None:
                pieces.append(self._quantile(i, level, fact.tolerance(widening)))
        bands, owners = [], []
        for piece in pieces:
            for band, facts in self._ratios(*piece):
                bands.append(band)
                owners.append(facts)
        conditional = [i for i, fact in enumerate(known) if fact.condition != formulas.ALWAYS]
        rows, first = np.unique(self._condition[conditional], return_index=True)
        if conditional:
            kept = sparse.diags_array(1 / self._starts[rows]) @ self._denominators[rows]
            bands.append(
                Band(kept, np.full(len(rows), KEPT_SHARE), np.full(len(rows), np.inf), True)
            )
            owners.append([conditional[place] for place in first])
        return bands, owners

    def _quantile(
        self, i: int, level: float, slack: float
    ) -> tuple[Matrix, list[int], Floats, Floats]:
        """At least `level` lies at or under the top of the range, and at most that under it."""
        fact, columns = self.known[i], self._measure.columns
        form, binder = cast(LinearForm, fact.subject), Binder(columns)
        top = binder.compare(form, "<=", fact.fact.value + slack)
        bottom = binder.compare(form, "<", fact.fact.value - slack)
        matrix = self._measure.probabilities(
            [formulas.every(end, fact.condition) for end in (top, bottom)]
        )
        tied = max(float(np.subtract(*(matrix @ self._measure.start))), 0.0)
        clearance = min(_CLEARANCE, level / 2, (1 - level) / 2, tied / 4)
        return (
            matrix,
            [i, i],
            np.array([level + clearance, -np.inf]),
            np.array([np.inf, level - clearance]),
        )

    def _ratios(
        self, numerators: Matrix, facts: list[int], low: Floats, high: Floats
    ) -> list[tuple[Band, list[int]]]:
        from scipy import sparse

        owners = np.array(facts, int)
        free = np.array([self.known[i].condition == formulas.ALWAYS for i in facts], bool)
        plain = numerators if free.all() else numerators[np.flatnonzero(free)]
        bands = [(Band(plain, low[free], high[free]), owners[free].tolist())]
        exact = low == high
        for rows, bound, under, over in (
            (~free & exact, low, 0.0, 0.0),
            (~free & ~exact & np.isfinite(low), low, 0.0, np.inf),
            (~free & ~exact & np.isfinite(high), high, -np.inf, 0.0),
        ):
            condition = self._condition[owners[rows]]
            if size := len(condition):
                shifted = sparse.diags_array(bound[rows]) @ self._denominators[condition]
                matrix = sparse.diags_array(1 / self._starts[condition]) @ (
                    numerators[np.flatnonzero(rows)] - shifted
                )
                bands.append(
                    (Band(matrix, np.full(size, under), np.full(size, over)), owners[rows].tolist())
                )
        return [(band, facts) for band, facts in bands if facts]


def _excess(fact: Known, measure: Measure) -> Floats:
    """What has an expectation of 0, in the fact's own units, where a mean or a sum is met."""
    form = cast(LinearForm, fact.subject)
    if fact.fact.query.kind == "mean":
        centred = replace(form, constant=form.constant - fact.fact.value)
        return measure.partial_mean(centred, fact.condition)
    stated = measure.probabilities([formulas.ALWAYS]).toarray()[0] * fact.fact.value
    return np.asarray(fact.population * measure.partial_mean(form, fact.summed) - stated)
