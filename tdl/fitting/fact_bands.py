"""Known facts as bands on the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from tdl.arrays import Floats
from tdl.convex.problem import Band, Matrix
from tdl.errors import SpecError
from tdl.events import formulas, moments
from tdl.events.binding import Binder, LinearForm
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Formula
from tdl.events.functions import Functions
from tdl.fitting.event_matrix import NEGLIGIBLE, event_matrix
from tdl.fitting.known import Known
from tdl.model.components import Components
from tdl.plugin.contracts import Basis

# A condition keeps at least this share of the mass that it starts with.
KEPT_SHARE = 0.01
# On a column with steps or atoms, a quantile's level is passed by this much, to settle a tie.
_CLEARANCE = 1e-6


@dataclass(frozen=True, eq=False)
class _Product(Functions):
    """A linear form times an event's indicator."""

    form: LinearForm
    event: Formula

    def __len__(self) -> int:
        return 1

    def evaluate(self, values: Floats) -> Floats:
        return np.where(formulas.holds(self.event, values), self.form.evaluate(values), 0)[:, None]

    def expectations(self, components: Components) -> Floats:
        exact = self.closed_form(components)
        return super().expectations(components) if exact is None else exact

    def closed_form(self, components: Components) -> Floats | None:
        if (union := expand(self.event, components.columns)) is None:
            return None
        boxes = as_boxes([union], components.columns)
        total = self.form.constant * boxes.closed_form(components)
        for position, coefficient in zip(self.form.positions, self.form.coefficients, strict=True):
            total += coefficient * moments.partial_means(components, boxes, position)[0].sum(axis=0)
        return np.asarray(total)


class FactBands:
    """The bands of some facts on one basis, at any common widening of their tolerances.

    A fact bounds a ratio, N w / D w, where D is its condition's probability. That is the linear
    (N - bound * D) w <= 0, which is divided by the starting D w to stay in the fact's units.
    """

    def __init__(self, known: Sequence[Known], basis: Basis) -> None:
        self.known, self._basis = known, basis
        conditions = list(dict.fromkeys(fact.condition for fact in known))
        self._condition = np.array([conditions.index(fact.condition) for fact in known])
        self._denominators = event_matrix(conditions, basis)
        self._starts = self._denominators @ basis.start
        for fact, start in zip(known, self._starts[self._condition], strict=True):
            if not start > NEGLIGIBLE:
                message = "this fact's condition has no mass in the sample, so it cannot be met"
                hint = "on a real column, condition on a range and not on one value"
                raise SpecError(message, fact.fact.span, hint)
        self._shares = [
            i for i, fact in enumerate(known) if not isinstance(fact.subject, LinearForm)
        ]
        joint = [
            formulas.every(cast(Formula, known[i].subject), known[i].condition)
            for i in self._shares
        ]
        self._numerators = event_matrix(joint, basis)
        self._means = {
            i: basis.per_variable(_Product(_centred(fact), fact.condition).expectations)
            for i, fact in enumerate(known)
            if fact.fact.query.kind == "mean"
        }

    def at(self, widening: float) -> tuple[list[Band], list[list[int]]]:
        """The bands, and for each row of each the fact that it comes from."""
        from scipy import sparse

        known, pieces = self.known, []
        values = np.array([known[i].fact.value / known[i].unit for i in self._shares])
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
        fact, columns = self.known[i], self._basis.components.columns
        form, binder = cast(LinearForm, fact.subject), Binder(columns)
        top = binder.compare(form, "<=", fact.fact.value + slack)
        bottom = binder.compare(form, "<", fact.fact.value - slack)
        lumpy = any(columns[p].step or columns[p].atoms for p in form.positions)
        clearance = min(_CLEARANCE, level / 2, (1 - level) / 2) if lumpy else 0.0
        matrix = event_matrix(
            [formulas.every(end, fact.condition) for end in (top, bottom)], self._basis
        )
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
        bands = [
            (Band(numerators[np.flatnonzero(free)], low[free], high[free]), owners[free].tolist())
        ]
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


def _centred(fact: Known) -> LinearForm:
    """The fact's linear form less its stated mean."""
    form = cast(LinearForm, fact.subject)
    return LinearForm(form.positions, form.coefficients, form.constant - fact.fact.value)
