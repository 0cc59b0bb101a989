"""Facts from outside the data, matched to a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from tdl.errors import InfeasibleError, SpecError
from tdl.events import formulas
from tdl.events.binding import Binder, LinearForm
from tdl.events.expansion import Cell, expand
from tdl.events.formulas import Formula, Gap
from tdl.known.reading.files import read_listing
from tdl.known.reading.lines import Line
from tdl.language.checker import check_fact
from tdl.language.diagnostics import check_each
from tdl.language.parser import parse_query
from tdl.language.queries import Linear
from tdl.language.spec import Fact, Spec
from tdl.schema.columns import Column
from tdl.table.table import Table

MOST_FACTS = 5000
# Standard deviations from the rows, past which a fact is too far to measure a conflict.
_REMOTE = 1e6


@dataclass(frozen=True, eq=False)
class Known:
    """A fact on the table's columns.

    `unit` is 1 for a share, the population for a count, a standard deviation for a mean or a
    quantile, and their product for a sum. A sum has no condition, and is over the rows in `summed`.
    `rounding` is how far a cross-tab's figure may be from the one that it was rounded from.
    """

    fact: Fact
    subject: Formula | LinearForm
    condition: Formula
    unit: float
    summed: Formula = formulas.ALWAYS
    population: float = 1.0
    rounding: float = 0.0

    @property
    def certain(self) -> bool:
        """Whether it says that an event almost never, or almost always, happens."""
        share = self.fact.value / self.unit
        near = min(share, 1 - share) + self.tolerance() / self.unit < 1e-3
        return near and not isinstance(self.subject, LinearForm)

    @property
    def marginal(self) -> bool:
        """Whether it gives an event's exact share of all the rows."""
        exact = self.condition == formulas.ALWAYS and not self.tolerance()
        return exact and not isinstance(self.subject, LinearForm)

    @cached_property
    def share(self) -> tuple[Formula, float]:
        """The event within its condition, and its share. A certainty is given as its complement."""
        event, share = cast(Formula, self.subject), self.fact.value / self.unit
        if share == 1:
            event, share = formulas.complement(event), 0.0
        return formulas.every(event, self.condition), share

    @cached_property
    def positions(self) -> list[int]:
        """The columns that it reads."""
        own = self.subject.positions if isinstance(self.subject, LinearForm) else ()
        return sorted({*own, *formulas.positions(self._events)})

    @cached_property
    def compares(self) -> bool:
        """Whether it compares columns, so that a model's answer is in general only an estimate."""
        ranked = isinstance(self.subject, LinearForm) and self.fact.query.level is not None
        many = ranked and len(cast(LinearForm, self.subject).positions) > 1
        return many or not formulas.is_boxed(self._events)

    @property
    def _events(self) -> Formula:
        subject = () if isinstance(self.subject, LinearForm) else (self.subject,)
        return formulas.Every((*subject, self.condition, self.summed))

    def shown(self, value: float) -> float | str:
        """A value of the fact's query, which for dates is in ISO 8601."""
        dated = self.subject.dated if isinstance(self.subject, LinearForm) else None
        return dated.format(value) if dated and np.isfinite(value) else value

    def tolerance(self, widening: float = 0.0) -> float:
        return cast(float, self.fact.epsilon) + widening * self.unit

    def rounded(self, part: float) -> "Known":
        """The fact with this part of its `rounding` added to its tolerance.

        Whole counts are most often exact, so they give way last.
        """
        if part < 1 and self.fact.query.kind == "count" and self.rounding <= 0.5:
            return self
        more = replace(self.fact, epsilon=self.tolerance() + part * self.rounding)
        return replace(self, fact=more)


def boxes_of(known: Sequence[Known], columns: Sequence[Column]) -> list[list[dict[int, Cell]]]:
    """Each box of the events that the facts tell apart, as a union by itself."""
    binder, events = Binder(columns), {}
    for fact in known:
        if isinstance(subject := fact.subject, LinearForm):
            ranked = fact.fact.query.level is not None
            subject = binder.compare(subject, "<=", fact.fact.value) if ranked else fact.summed
        events[formulas.every(subject, fact.condition)] = True
    return [[box] for event in events for box in expand(event, columns) or ()]


def read_known(spec: Spec, table: Table) -> tuple[tuple[Known, ...], float | None]:
    """The facts, and the population: the spec's, or else what its cross-tabs add up to."""
    inline = sorted(spec.facts, key=lambda fact: fact.query.text)
    files = sorted(spec.fact_files, key=lambda file: file.path)
    listings = [read_listing(file, table, spec.population) for file in files]
    lines = [line for listing in listings for line in listing.lines]
    if (count := len(inline) + len(lines)) > MOST_FACTS:
        raise SpecError(f"there are {count:,} known facts; the limit is {MOST_FACTS:,}")
    totals = [listing.total for listing in listings if listing.total]
    population = spec.population or (float(np.median(totals)) if totals else None)
    binder = Binder(table.columns)

    def bound(entry: Fact | Line) -> Known:
        fact, rounding = (_parsed(entry), entry.rounding) if isinstance(entry, Line) else (entry, 0)
        check_fact(fact, population is not None)
        known = _bind(fact, binder, table, population)
        return replace(known, rounding=rounding) if rounding else known

    return (*check_each(bound, inline), *check_each(bound, lines)), population


def _parsed(line: Line) -> Fact:
    query = parse_query(line.query, line.source, line.number)
    number, date = (0.0, line.value) if isinstance(line.value, str) else (line.value, None)
    return Fact(query, number, line.within or 0.0, query.span, date)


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
        if query.kind == "sum":
            if subject.dated:
                raise SpecError("dates have no sum", fact.span, "state their mean")
            size = cast(float, population)
            return Known(fact, subject, formulas.ALWAYS, size * unit, condition, size)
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
    if query.kind != "count" and not any(isinstance(test, Gap) for test in formulas.tests(both)):
        gaps = (Gap(position) for position in formulas.positions(both) if columns[position].gaps)
        condition = formulas.every(condition, *map(formulas.complement, gaps))
    return Known(fact, subject, condition, unit)
