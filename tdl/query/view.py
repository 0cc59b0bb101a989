"""A distribution as users see it: in closed form where there is one, or else with an error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from tdl.arrays import Floats
from tdl.errors import QueryError
from tdl.events import conditioning, formulas
from tdl.events.binding import Binder, LinearForm
from tdl.events.boxes import Boxes
from tdl.events.conditioning import Conditioned
from tdl.events.events import Events
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Formula, InRange
from tdl.events.halfspaces import Halfspaces
from tdl.events.polynomials import Polynomial
from tdl.events.quantiles import invert
from tdl.model import qmc, scoring
from tdl.model.clauses import Ranges
from tdl.model.mixture import Mixture
from tdl.model.numeric import REACH
from tdl.query.subsets import Subsets
from tdl.schema.columns import Column

_FEW_BOXES = 64


@dataclass(frozen=True, eq=False)
class View:
    """A mixture given an event, of which the columns at `shown` can be asked about."""

    mixture: Mixture
    shown: tuple[int, ...]
    condition: Formula = formulas.ALWAYS

    @staticmethod
    def of(mixture: Mixture, given: Sequence[str] = ()) -> "View":
        """Of every column, given the events that have these texts."""
        return reduce(View.told, given, View(mixture, tuple(range(len(mixture.columns)))))

    @cached_property
    def binder(self) -> Binder:
        return Binder(self.mixture.columns, self.shown)

    @property
    def columns(self) -> tuple[Column, ...]:
        """Those that are shown."""
        return tuple(self.mixture.columns[position] for position in self.shown)

    @property
    def subsets(self) -> Subsets:
        """The rows in the condition, as a batch of one."""
        return Subsets(self.mixture, event=self.condition)

    def given(self, formula: Formula) -> "View":
        """A top-level `x = value` where x has no mass conditions on that exact value."""
        if formula == formulas.ALWAYS:
            return self
        mixture, terms = self.mixture, []
        for term in formulas.terms(formula):
            if isinstance(term, InRange) and term.low == term.high:
                column = mixture.columns[term.position]
                if not column.step and term.low not in column.atoms:
                    mixture, term = conditioning.at_value(mixture, term.position, term.low)
            terms.append(term)
        mixture = conditioning.at_cells(mixture, terms)
        return replace(self, mixture=mixture, condition=formulas.every(self.condition, *terms))

    def told(self, event: str) -> "View":
        """`given`, for an event's text."""
        # The parser is slow to load, and plain queries do without it.
        from tdl.language.parser import parse_event

        if not isinstance(event, str):
            raise QueryError('a condition must be text, such as "x > 1"')
        return self.given(self.binder.event(parse_event(event)))

    def probabilities(self, events: Sequence[Formula]) -> tuple[Floats, Floats]:
        """Each event's probability and error."""
        mixture, columns = self.mixture, self.mixture.columns
        if self.condition == formulas.ALWAYS:
            return Events(events, columns).integrate(mixture)
        events = conditioning.settled(events, self.condition)
        values, errors = np.zeros((2, len(events)))
        unions = [expand(formulas.every(event, self.condition), columns) for event in events]
        exact = {place: union for place, union in enumerate(unions) if union is not None}
        if exact:
            mass, error = self.mass_and_error
            joint, rough = as_boxes(list(exact.values()), columns).integrate(mixture)
            values[list(exact)] = np.minimum(joint / mass, 1)
            errors[list(exact)] = (rough + joint / mass * error) / mass
        if others := [place for place in range(len(events)) if place not in exact]:
            asked = tuple(events[place] for place in others)
            replicates = self._within.replicates(formulas.positions(formulas.Every(asked)))
            values[others], errors[others] = Events(asked, columns).averages(replicates)
        return values, errors

    def box_probabilities(self, boxes: Boxes) -> Floats | None:
        """Each box's probability at once, if that is exact and the condition is a few boxes."""
        if self.mixture.components.coarser({*boxes.clauses, *formulas.positions(self.condition)}):
            return None
        if self.condition == formulas.ALWAYS:
            return boxes.integrate(self.mixture)[0]
        if not formulas.is_boxed(self.condition) or conditioning.pins(self.condition):
            return None
        within = self._within
        if within.rest != formulas.ALWAYS or within.boxes.count > _FEW_BOXES:
            return None
        parts = (boxes.within(within.boxes, number) for number in range(within.boxes.count))
        joint = sum(part.integrate(self.mixture)[0] for part in parts)
        return np.asarray(np.minimum(joint / within.mass, 1))

    def log_density(self, values: Floats) -> Floats:
        """At rows of every column, in which the hidden ones are missing."""
        mixture = self.mixture
        if self.condition == formulas.ALWAYS:
            return scoring.log_density(mixture, values)
        logs = np.empty(len(values))
        read = np.array(formulas.positions(self.condition), int)
        patterns, pattern = np.unique(np.isnan(values[:, read]), axis=0, return_inverse=True)
        for number, absent in enumerate(patterns):
            rows = values[pattern == number]
            if not absent.any():
                inside = formulas.holds(self.condition, rows)
                logs[pattern == number] = np.where(
                    inside, scoring.log_density(mixture, rows), -np.inf
                )
                continue
            if (union := expand(self.condition, mixture.columns)) is None:
                name = mixture.columns[read[absent][0]].name
                message = f"the condition is not made of ranges, so its density needs {name!r}"
                raise QueryError(message)
            logs[pattern == number] = conditioning.log_density_within(
                mixture, union, read[absent], rows
            )
        logs += conditioning.log_widths(self.condition, values)
        return np.asarray(logs - np.log(self.mass()))

    def tidied(self, rows: Floats) -> Floats:
        """Drawn rows' shown cells, with their decimals unless that breaks the condition."""
        rounded = self.mixture.components.rounded(rows)
        if self.condition != formulas.ALWAYS:
            lost = formulas.holds(self.condition, rows) & ~formulas.holds(self.condition, rounded)
            rounded[lost] = rows[lost]
        every = self.shown == tuple(range(rows.shape[1]))
        return rounded if every else rounded.T[list(self.shown)].T

    def mass(self) -> float:
        """The condition's probability, which must not be almost nothing."""
        return self.mass_and_error[0]

    @cached_property
    def _within(self) -> Conditioned:
        return Conditioned(self.mixture, self.condition)

    @cached_property
    def mass_and_error(self) -> tuple[float, float]:
        """The condition's probability, and the error of its integration."""
        if self.condition == formulas.ALWAYS:
            return 1.0, 0.0
        within, mixture = self._within, self.mixture
        if within.rest == formulas.ALWAYS:
            return within.mass, within.error
        if within.boxes.clauses:
            return within.share()
        (mass,), (error,) = Events([self.condition], mixture.columns).integrate(mixture)
        if not mass > max(conditioning.LEAST_MASS, 2 * error):
            raise conditioning.empty_condition(mass)
        return float(mass), float(error)

    def cdf(self, values: Floats) -> Floats:
        """P(x <= row) in every numeric column where the row has a value."""
        columns, clauses = self.mixture.columns, {}
        for position in (p for p in self.shown if columns[p].numeric):
            box = np.flatnonzero(~np.isnan(values[:, position]))
            clauses[position] = Ranges.covering(
                columns[position], box, np.full(len(box), -np.inf), values[box, position]
            )
        if (exact := self.box_probabilities(Boxes(len(values), clauses))) is not None:
            return exact
        tests: list[list[Formula]] = [[] for _ in values]
        for position, ranges in clauses.items():
            for row, high in zip(ranges.box, ranges.high, strict=True):
                tests[row].append(InRange(position, high=float(high)))
        return self.probabilities([formulas.every(*own) for own in tests])[0]

    def total(self, form: LinearForm | Polynomial, event: Formula) -> tuple[float, float]:
        """E[form; the event holds and the form's columns are present], and the error."""
        event = formulas.every(event, form.present(self.mixture.columns))
        (mass,), (rough,) = self.probabilities([event])
        if not mass * self.mass() > conditioning.LEAST_MASS:
            return 0.0, 0.0
        within = replace(self, condition=formulas.every(self.condition, event))
        mean, error = within.statistic(form, None)
        return mass * mean, mass * error + rough * abs(mean)

    def statistic(self, form: LinearForm | Polynomial, level: float | None) -> tuple[float, float]:
        """The mean of a form, or its quantile at `level`, and the error."""
        mixture, present = self.mixture, form.present(self.mixture.columns)
        subsets = self.subsets.within(present)
        if subsets.is_exact(form, quantile=level is not None):
            conditioning.require_mass(subsets.masses[0, 0], mixture, subsets.event)
            found = (
                subsets.means(form) if level is None else subsets.quantiles(form, np.array([level]))
            )
            return float(found[0, 0]), float(found[1, 0])
        within = Conditioned(mixture, subsets.event)
        if isinstance(form, LinearForm):
            if not any(form.coefficients):
                return form.constant, 0.0
            if (
                level
                and self.condition == formulas.ALWAYS
                and mixture.components.gaussian(form.positions)
            ):
                return _gaussian_quantile(mixture, form, level), 0.0
        samples = [form.evaluate(rows) for rows in within.replicates(form.positions)]

        def measure(sample: Floats) -> Floats:
            if level is None:
                return np.asarray(sample.mean())
            sample.partition(rank := math.ceil(level * len(sample)) - 1)
            return np.asarray(sample[rank])

        whole = np.concatenate(samples)
        value, error = float(measure(whole)), float(qmc.pooled(list(map(measure, samples)))[1])
        if level is not None and min(level, 1 - level) * len(whole) < conditioning.LEAST_POINTS:
            hint = "a quantile of one column, under ranges, is exact at any level"
            raise QueryError("the level is too far in the tail to integrate numerically", hint=hint)
        return value, max(error, math.ulp(value))


def _gaussian_quantile(mixture: Mixture, form: LinearForm, level: float) -> float:
    origin, direction = np.zeros(len(form.positions)), np.array([form.coefficients])

    def under(limits: Floats) -> Halfspaces:
        return Halfspaces(form.positions, origin, direction, limits, per=len(limits))

    means, deviations, _ = under(np.zeros(1)).moments(mixture.components)
    ends = np.array([[(means - REACH * deviations).min()], [(means + REACH * deviations).max()]])
    values = invert(
        lambda x, _: under(x).integrate(mixture)[0], np.array([level]), ends[0], ends[1]
    )
    return float(values[0]) + form.constant
