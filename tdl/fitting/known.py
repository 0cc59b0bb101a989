"""Facts from outside the data, matched to a table's columns."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from tdl.errors import InfeasibleError, SpecError
from tdl.events import formulas
from tdl.events.binding import Binder, LinearForm
from tdl.events.formulas import Formula, Gap
from tdl.fitting.fact_files import read_facts
from tdl.io.table_file import TableFile
from tdl.language.catalog import instantiate
from tdl.language.checker import check_fact
from tdl.language.diagnostics import check_each
from tdl.language.parser import parse_query
from tdl.language.queries import Linear
from tdl.language.spec import Call, Fact, Spec
from tdl.table.table import Table

MOST_FACTS = 5000
# Standard deviations from the rows, past which a fact is too far to measure a conflict.
_REMOTE = 1e6


@dataclass(frozen=True, eq=False)
class Known:
    """A fact on the table's columns. `unit` is the population, a standard deviation, or 1."""

    fact: Fact
    subject: Formula | LinearForm
    condition: Formula
    unit: float

    @property
    def certain(self) -> bool:
        """Whether it says that an event almost never, or almost always, happens."""
        share = self.fact.value / self.unit
        near = min(share, 1 - share) + self.tolerance() / self.unit < 1e-3
        return near and not isinstance(self.subject, LinearForm)

    def shown(self, value: float) -> float | str:
        """A value of the fact's query, which for dates is in ISO 8601."""
        dated = self.subject.dated if isinstance(self.subject, LinearForm) else None
        return dated.format(value) if dated and np.isfinite(value) else value

    def tolerance(self, widening: float = 0.0) -> float:
        return cast(float, self.fact.epsilon) + widening * self.unit


def read_known(spec: Spec, table: Table) -> tuple[Known, ...]:
    inline = sorted(spec.facts, key=lambda fact: fact.query.text)
    rows = []
    for file in sorted(spec.fact_files, key=lambda file: file.path):
        call = Call("table", {"path": file.path, **file.options}, file.span)
        rows += [(file.path.name, *row) for row in read_facts(instantiate(TableFile, call))]
    if (count := len(inline) + len(rows)) > MOST_FACTS:
        raise SpecError(f"there are {count:,} known facts; the limit is {MOST_FACTS:,}")
    binder = Binder(table.columns)

    def bound(entry: Fact | tuple[str, int, str, float | str, float | None]) -> Known:
        if not isinstance(entry, Fact):
            source, line, text, value, within = entry
            query = parse_query(text, source, line)
            number, date = (0.0, value) if isinstance(value, str) else (value, None)
            entry = Fact(query, number, within or 0.0, query.span, date)
            check_fact(entry, spec.population is not None)
        return _bind(entry, binder, table, spec.population)

    return (*check_each(bound, inline), *check_each(bound, rows))


def _in_days(fact: Fact, subject: LinearForm) -> Fact:
    """The fact with its date, which it must have just if it is about dates, as a number."""
    if subject.dated and fact.date is not None:
        try:
            return replace(fact, value=subject.dated.parse(fact.date))
        except ValueError as error:
            raise SpecError(str(error), fact.span) from None
    if subject.dated or fact.date is not None:
        wanted = 'a date in quotes, such as "2024-12-31"' if subject.dated else "a number"
        raise SpecError(f"the value of {fact.query.text} must be {wanted}", fact.span)
    return fact


def _bind(fact: Fact, binder: Binder, table: Table, population: float | None) -> Known:
    query, columns = fact.query, table.columns
    condition = binder.event(query.condition) if query.condition else formulas.ALWAYS
    subject: Formula | LinearForm
    if isinstance(query.subject, Linear):
        subject = binder.form(query.subject)
        fact = _in_days(fact, subject)
        event = subject.present(columns)
        sample = subject.evaluate(table.values)
        sample = sample[~np.isnan(sample)]
        unit = (float(sample.std()) if len(sample) else 0.0) or 1.0
        condition = formulas.every(condition, event)
        if len(sample) and abs(fact.value - sample[0]) - cast(float, fact.epsilon) > _REMOTE * unit:
            message = f"infeasible: {fact.value:g} lies far beyond every row"
            raise InfeasibleError(message, fact.span, "check the units of this fact")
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
