"""Facts from outside the data, as bands on the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from tdl.arrays import Floats
from tdl.asking.binding import Binder, Form
from tdl.data.facts import read_facts
from tdl.data.table import Table
from tdl.errors import SpecError
from tdl.language.checker import check_fact
from tdl.language.parser import parse_query
from tdl.language.queries import Linear
from tdl.language.spec import Fact, Spec
from tdl.mixture import formulas, moments
from tdl.mixture.components import Components
from tdl.mixture.events import Events
from tdl.mixture.expansion import as_boxes, expand
from tdl.mixture.formulas import Formula, Gap
from tdl.mixture.functions import Functions
from tdl.problem.problem import Band, Matrix
from tdl.registry.contracts import Basis
from tdl.threads import blocks, in_parallel

MOST_FACTS = 5000
# A condition keeps at least this share of the mass that it starts with.
KEPT_SHARE = 0.01
# On a column with steps or atoms, a quantile's level is passed by this much, to settle a tie.
_CLEARANCE = 1e-6
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Known:
    """A fact on the table's columns. `unit` is the population, a standard deviation, or 1."""

    fact: Fact
    subject: Formula | Form
    condition: Formula
    unit: float

    @property
    def certain(self) -> bool:
        """Whether it says that an event almost never, or almost always, happens."""
        share = self.fact.value / self.unit
        near = min(share, 1 - share) + self.tolerance() / self.unit < 1e-3
        return near and not isinstance(self.subject, Form)

    def tolerance(self, widening: float = 0.0) -> float:
        return cast(float, self.fact.epsilon) + widening * self.unit


def read_known(spec: Spec, table: Table) -> tuple[Known, ...]:
    facts = sorted(spec.facts, key=lambda fact: fact.query.text)
    for file in sorted(spec.fact_files, key=lambda file: file.path):
        for line, text, value, within in read_facts(file.path):
            query = parse_query(text, file.path.name, line)
            facts.append(Fact(query, value, within or 0.0, query.span))
            check_fact(facts[-1], spec.population is not None)
    if len(facts) > MOST_FACTS:
        raise SpecError(f"there are {len(facts):,} known facts; the limit is {MOST_FACTS:,}")
    binder = Binder(table.columns)
    return tuple(_bind(fact, binder, table, spec.population) for fact in facts)


def _bind(fact: Fact, binder: Binder, table: Table, population: float | None) -> Known:
    query, columns = fact.query, table.columns
    condition = binder.event(query.condition) if query.condition else formulas.ALWAYS
    subject: Formula | Form
    if isinstance(query.subject, Linear):
        subject = binder.form(query.subject)
        event = subject.present(columns)
        sample = subject.evaluate(table.values)
        sample = sample[~np.isnan(sample)]
        unit = (float(sample.std()) if len(sample) else 0.0) or 1.0
        condition = formulas.every(condition, event)
    else:
        subject = event = binder.event(query.subject)
        unit = cast(float, population) if query.kind == "count" else 1.0
        if fact.value > unit:
            raise SpecError(
                f"a known count cannot be more than the population, {unit:g}", fact.span
            )
    both = formulas.Every((event, condition))
    if not any(isinstance(test, Gap) for test in formulas.tests(both)):
        gaps = (Gap(position) for position in formulas.positions(both) if columns[position].gaps)
        condition = formulas.every(condition, *map(formulas.complement, gaps))
    return Known(fact, subject, condition, unit)


@dataclass(frozen=True, eq=False)
class _Product(Functions):
    """A linear form times an event's indicator."""

    form: Form
    event: Formula

    def __len__(self) -> int:
        return 1

    def evaluate(self, values: Floats) -> Floats:
        return np.where(formulas.holds(self.event, values), self.form.evaluate(values), 0)[:, None]

    def closed_form(self, components: Components) -> Floats | None:
        if (union := expand(self.event, components.columns)) is None:
            return None
        boxes = as_boxes([union], components.columns)
        total = self.form.constant * boxes.closed_form(components)
        for position, coefficient in zip(self.form.positions, self.form.coefficients, strict=True):
            total += coefficient * moments.partial_means(components, boxes, position)[0]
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
        self._denominators = self._probabilities(conditions)
        self._starts = self._denominators @ basis.start
        for fact, start in zip(known, self._starts[self._condition], strict=True):
            if not start > _NEGLIGIBLE:
                message = "this fact's condition has no mass in the sample, so it cannot be met"
                raise SpecError(message, fact.fact.span)
        self._shares = [i for i, fact in enumerate(known) if not isinstance(fact.subject, Form)]
        joint = [
            formulas.every(cast(Formula, known[i].subject), known[i].condition)
            for i in self._shares
        ]
        self._numerators = self._probabilities(joint)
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
        form, binder = cast(Form, fact.subject), Binder(columns)
        top = binder.compare(form, "<=", fact.fact.value + slack)
        bottom = binder.compare(form, "<", fact.fact.value - slack)
        lumpy = any(columns[p].step or columns[p].atoms for p in form.positions)
        clearance = min(_CLEARANCE, level / 2, (1 - level) / 2) * lumpy
        matrix = self._probabilities([formulas.every(end, fact.condition) for end in (top, bottom)])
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

    def _probabilities(self, events: Sequence[Formula]) -> Matrix:
        """Sparse, because a component that sits on a row is in few of the events."""
        from scipy import sparse

        columns, variables = self._basis.components.columns, len(self._basis.start)

        def block(part: slice) -> Matrix:
            matrix = self._basis.per_variable(Events(events[part], columns).expectations)
            flat = np.flatnonzero(matrix > _NEGLIGIBLE)
            starts = np.searchsorted(flat, np.arange(len(matrix) + 1) * variables)
            return sparse.csr_array((matrix.ravel()[flat], flat % variables, starts), matrix.shape)

        parts = in_parallel(block, blocks(len(events), 500_000 // variables))
        return sparse.csr_array(
            sparse.vstack([sparse.csr_array((0, variables)), *parts], format="csr")
        )


def _centred(fact: Known) -> Form:
    """The fact's linear form less its stated mean."""
    form = cast(Form, fact.subject)
    return Form(form.positions, form.coefficients, form.constant - fact.fact.value)
