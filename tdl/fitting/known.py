"""Facts from outside the data, matched to a table's columns."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from tdl.asking.binding import Binder, Form
from tdl.data.facts import read_facts
from tdl.data.table import Table
from tdl.errors import SpecError
from tdl.language.checker import check_fact
from tdl.language.parser import parse_query
from tdl.language.queries import Linear
from tdl.language.spec import Fact, Spec
from tdl.mixture import formulas
from tdl.mixture.formulas import Formula, Gap

MOST_FACTS = 5000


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
