"""A distribution as users see it: in closed form where one is exact, and otherwise with an error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats
from tdl.asking.binding import Binder, Form
from tdl.errors import QueryError
from tdl.language.queries import Event
from tdl.mixture import clouds, conditioning, formulas, moments, scoring
from tdl.mixture.boxes import Boxes
from tdl.mixture.clauses import Ranges
from tdl.mixture.components import Mixture
from tdl.mixture.conditioning import Restriction
from tdl.mixture.events import Events
from tdl.mixture.expansion import expand
from tdl.mixture.formulas import Formula, InRange
from tdl.mixture.halfspaces import Halfspaces
from tdl.mixture.numeric import REACH


@dataclass(frozen=True, eq=False)
class View:
    """A mixture given an event, of which the columns at `shown` can be asked about."""

    mixture: Mixture
    shown: tuple[int, ...]
    condition: Formula = formulas.ALWAYS

    @property
    def binder(self) -> Binder:
        return Binder(self.mixture.columns, self.shown)

    def given(self, event: Event | None) -> "View":
        """A top-level `x = value` where x has no mass conditions on that exact value."""
        if event is None:
            return self
        mixture, formula = self.mixture, self.binder.event(event)
        for term in formulas.terms(formula):
            if isinstance(term, InRange) and term.low == term.high:
                column = mixture.columns[term.position]
                if not column.step and term.low not in column.atoms:
                    mixture = conditioning.at_value(mixture, term.position, term.low)
        return replace(self, mixture=mixture, condition=formulas.every(self.condition, formula))

    def probabilities(self, events: Sequence[Formula]) -> tuple[Floats, Floats]:
        """Each event's probability and error."""
        mixture, columns = self.mixture, self.mixture.columns
        if self.condition == formulas.ALWAYS:
            return Events(events, columns).integrate(mixture)
        joint = [formulas.every(event, self.condition) for event in [*events, formulas.ALWAYS]]
        if all(expand(event, columns) is not None for event in joint):
            masses, errors = Events(joint, columns).integrate(mixture)
            if not masses[-1] > conditioning.LEAST_MASS:
                raise conditioning.empty_condition(masses[-1])
            return np.minimum(masses[:-1] / masses[-1], 1), errors[:-1]
        needed = formulas.positions(formulas.Every(tuple(events)))
        replicates = Restriction(mixture, self.condition).replicates(needed)
        asked = Events(events, columns)
        values, errors = clouds.pooled(
            [asked.totals(rows, None) / len(rows) for rows in replicates]
        )
        return values, np.maximum(errors, 3 / sum(map(len, replicates)))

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
                raise QueryError(
                    f"the condition is not made of ranges, so its density needs a value for {name!r}"
                )
            logs[pattern == number] = conditioning.log_density_within(
                mixture, union, read[absent], rows
            )
        return np.asarray(logs - np.log(self.mass()))

    def mass(self) -> float:
        """The condition's probability, which must not be almost nothing."""
        (mass,), (error,) = Events([self.condition], self.mixture.columns).integrate(self.mixture)
        if not mass > max(conditioning.LEAST_MASS, 2 * error):
            raise conditioning.empty_condition(mass)
        return float(mass)

    def cdf(self, values: Floats) -> Floats:
        """P(x <= row) in every numeric column where the row has a value."""
        columns, clauses = self.mixture.columns, {}
        for position in (p for p in self.shown if columns[p].numeric):
            box = np.flatnonzero(~np.isnan(values[:, position]))
            clauses[position] = Ranges.covering(
                columns[position], box, np.full(len(box), -np.inf), values[box, position]
            )
        if self.condition == formulas.ALWAYS:
            return Boxes(len(values), clauses).integrate(self.mixture)[0]
        tests: list[list[Formula]] = [[] for _ in values]
        for position, ranges in clauses.items():
            for row, high in zip(ranges.box, ranges.high, strict=True):
                tests[row].append(InRange(position, high=float(high)))
        return self.probabilities([formulas.every(*own) for own in tests])[0]

    def statistic(self, form: Form, level: float | None) -> tuple[float, float]:
        """The mean of a linear form, or its quantile at `level`, and the error."""
        mixture = self.mixture
        present = form.present(mixture.columns)
        within = Restriction(mixture, formulas.every(self.condition, present))
        pairs = [(p, c) for p, c in zip(form.positions, form.coefficients, strict=True) if c]
        exact = within.rest == formulas.ALWAYS
        if not pairs or (exact and level is None):
            value, error = form.constant, 0.0
            for position, coefficient in pairs:
                means, bound = moments.partial_means(mixture.components, within.boxes, position)
                value += coefficient * float(means @ mixture.weights) / within.mass
                error += abs(coefficient) * bound
            return value, error
        if level is not None and exact and len(pairs) == 1:
            ((position, coefficient),) = pairs
            value = moments.quantile(mixture, within.boxes, position, np.sign(coefficient), level)
            return abs(coefficient) * value + form.constant, 0.0
        gaussian = all(mixture.components.numeric(p).gaussian for p in form.positions)
        if level is not None and gaussian and self.condition == formulas.ALWAYS:
            return _gaussian_quantile(mixture, form, level * within.mass), 0.0
        samples = [form.evaluate(rows) for rows in within.replicates(form.positions)]

        def measure(sample: Floats) -> Floats:
            return np.asarray(
                sample.mean()
                if level is None
                else np.quantile(sample, level, method="inverted_cdf")
            )

        spread = float(clouds.pooled([measure(sample) for sample in samples])[1])
        return float(measure(np.concatenate(samples))), max(spread, float(np.finfo(float).tiny))


def _gaussian_quantile(mixture: Mixture, form: Form, mass: float) -> float:
    origin, direction = np.zeros(len(form.positions)), np.array([form.coefficients])

    def under(limits: Floats) -> Halfspaces:
        return Halfspaces(form.positions, origin, direction, limits, per=len(limits))

    means, deviations, _ = under(np.zeros(1)).moments(mixture.components)
    low, high = (means - REACH * deviations).min(), (means + REACH * deviations).max()
    _, value = moments.invert(lambda limits: under(limits).integrate(mixture)[0], mass, low, high)
    return value + form.constant
