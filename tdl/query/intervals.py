"""Each answer's 95% interval for the table's own answer, and its sampling standard error."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdl.accuracy.cases import (
    COLUMN_POINTS,
    Cases,
    GroupCases,
    angle,
    column_moments,
    reach,
)
from tdl.accuracy.scales import Accuracy
from tdl.arrays import Floats, Ints
from tdl.errors import QueryError
from tdl.events import formulas
from tdl.events.binding import LinearForm
from tdl.events.boxes import Boxes
from tdl.events.conditioning import LEAST_MASS, Conditioned
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Formula
from tdl.language.queries import Linear, Query
from tdl.model import qmc
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices
from tdl.query.forbidden import is_forbidden, possible_boxes
from tdl.query.influence import KnownTotals
from tdl.query.shortcut import Shortcut
from tdl.query.view import View

NO_ROWS = "the condition is an exact value of a real column, which no rows have"
UNNAMED = "the condition has a label that the model pools with others"
# A group's most extreme row is taken to lie within the quantile that it passes this rarely.
_FAR = 0.02
_ALMOST_ALL = 1 - 1e-12


class Interval(NamedTuple):
    """The ends and the standard error, which are NaN where there is a `reason` for none."""

    low: float = math.nan
    high: float = math.nan
    se: float = math.nan
    reason: str | None = None


class _Shape(NamedTuple):
    """An event's `Cases.reach`, whether it compares columns, and the mass of its pooled labels."""

    reach: Floats
    oblique: bool
    unnamed: float


@dataclass(frozen=True, eq=False)
class Judge:
    """Gives intervals for a `view` whose mixture stands for a `share` of the `population`."""

    view: View
    accuracy: Accuracy
    population: float
    share: float
    _moments: dict[int, tuple[float, float]] = field(default_factory=dict)

    def plain(self, found: Shortcut) -> Floats:
        """Shape (3, queries): `low`, `high` and `se` of those that the shortcut answered.

        They are NaN for an event that may be certain, which only its formula can tell.
        """
        count, owner, own = len(found.values), found.owner // 2, self._shape(self.view.condition)
        reaches = np.minimum(reach(self.view.mixture, found.boxes, owner, count), own.reach)
        unnamed = self._unnamed(found.boxes, owner, count) + own.unnamed
        mass = self.share * self.view.mass()
        share = np.nan_to_num(np.where(found.counts, mass * found.joint, found.values))
        base = np.where(found.counts, 1, mass * np.nan_to_num(found.given, nan=1))
        ends = self._shares(Cases(share, base, reaches), False, unnamed)
        if not share.all():
            empty = np.flatnonzero((found.owner % 2 == 0) & (share[owner] == 0))
            some = possible_boxes(self.view.mixture.components, found.boxes.take(empty))
            ends[:, (share == 0) & ~np.isin(np.arange(count), owner[empty[some]])] = 0
        ends[:, share > _ALMOST_ALL] = np.nan
        return np.asarray(ends * np.where(found.counts, self.population, 1))

    def parsed(self, query: Query, value: float, error: float) -> Interval:
        """For any query, given the model's answer and the error of its integration."""
        binder = self.view.binder
        condition = binder.event(query.condition) if query.condition else formulas.ALWAYS
        if query.kind == "sum":
            view = replace(self.view, condition=formulas.every(self.view.condition, condition))
        elif (view := self.view.given(condition)).mixture is not self.view.mixture:
            return Interval(reason=NO_ROWS)
        if not isinstance(query.subject, Linear):
            event = binder.event(query.subject)
            if query.kind == "count":
                found = self._count(formulas.every(view.condition, event), value)
            else:
                found = self._probability(view, event, value)
        else:
            form = binder.form(query.subject)
            present = form.present(view.mixture.columns)
            view = replace(view, condition=formulas.every(view.condition, present))
            if self._shape(view.condition).unnamed:
                return Interval(reason=UNNAMED)
            if query.level is not None:
                found = self._quantile(view, form, query.level, value)
            else:
                found = (self._sum if query.kind == "sum" else self._mean)(view, form, value)
        if self.accuracy.known:
            found = found._replace(se=found.se * self._totals.left(query, self.view.condition))
        if found.low == found.high == value:
            return found
        least = 0.0 if query.kind in ("P", "count") else -math.inf
        most = {"P": 1.0, "count": self.population}.get(query.kind, math.inf)
        low, high = min(found.low, value - error), max(found.high, value + error)
        return found._replace(low=max(low, least), high=min(high, most))

    @cached_property
    def _totals(self) -> KnownTotals:
        whole = View(self.view.mixture, tuple(range(len(self.view.mixture.columns))))
        return KnownTotals(whole, self.accuracy.known)

    def _shares(self, cases: Cases, oblique: bool, unnamed: Floats | float) -> Floats:
        """Shape (3, cases). The standard error is a binomial share's."""
        centre, width = angle(cases.share), self.accuracy.angles(cases, oblique)
        low, high = np.sin(np.clip([centre - width, centre + width], 0, np.pi) / 2) ** 2
        # No check can rule out a single stray row.
        one = 1 / (self.accuracy.observations * cases.base)
        low, high = np.minimum(low, 1 - one), np.maximum(high, one)
        low = np.clip(low - unnamed / cases.base, 0, cases.share)
        high = np.clip(high + unnamed / cases.base, cases.share, 1)
        variance = cases.share * (1 - cases.share) * one
        return np.array([low, high, np.sqrt(np.maximum(variance, 0))])

    def _one_share(self, event: Formula, given: Formula, share: float, base: float) -> Interval:
        joint, components = formulas.every(given, event), self.view.mixture.components
        if not share and is_forbidden(components, joint):
            return Interval(0.0, 0.0, 0.0)
        rest = formulas.every(given, formulas.complement(event))
        if share > _ALMOST_ALL and is_forbidden(components, rest):
            return Interval(1.0, 1.0, 0.0)
        shape = self._shape(joint)
        cases = Cases(np.array([min(share, 1.0)]), np.array([base]), shape.reach)
        return Interval(*self._shares(cases, shape.oblique, shape.unnamed)[:, 0].tolist())

    def _probability(self, view: View, event: Formula, value: float) -> Interval:
        return self._one_share(event, view.condition, value, self.share * view.mass())

    def _count(self, event: Formula, value: float) -> Interval:
        low, high, se, _ = self._one_share(event, formulas.ALWAYS, value / self.population, 1.0)
        return Interval(self.population * low, self.population * high, self.population * se)

    def _mean(self, view: View, form: LinearForm, value: float) -> Interval:
        """The half-widths of a sum's columns add up, which is safe however they are related."""
        rows, shape, mass = _sample(view, form), self._shape(view.condition), view.mass()
        positions, count = np.array(form.positions), len(form.positions)
        centres, units = np.array([self._column_moments(p) for p in form.positions]).T
        cells, size = rows[:, positions], np.full(count, self.share * mass)
        means = cells.mean(axis=0)
        cases = GroupCases(
            Cases(size, np.ones(count), shape.reach.repeat(count, axis=0)),
            positions,
            cells.std(axis=0) / units,
            np.abs(means - centres) / units,
        )
        columns = [view.mixture.columns[position] for position in form.positions]
        varies = np.array([column.low < column.high for column in columns])
        widths = self.accuracy.deviations(cases) * units * varies
        if shape.oblique:
            # No check has such a group. Rows that cross its edge move its mean by their share.
            low, high, *_ = self._one_share(view.condition, formulas.ALWAYS, size[0], 1.0)
            widths += varies * (high - low) / size * (np.abs(means - centres) + units)
        width = float(np.abs(form.coefficients) @ widths)
        least, most = _limits(view, form)
        se = form.evaluate(rows).std() / math.sqrt(self.accuracy.observations * size[0])
        return Interval(max(value - width, least), min(value + width, most), float(se))

    def _sum(self, view: View, form: LinearForm, value: float) -> Interval:
        """A count times a mean, whose errors are taken to be independent."""
        whole = replace(view, condition=formulas.ALWAYS)
        mass = float(whole.probabilities([view.condition])[0][0])
        rows = self.population * self.share * mass
        count = self._count(view.condition, rows)
        if mass <= LEAST_MASS:
            # The model has no such rows, so any that there are may be as large as any other.
            whole = replace(view, condition=form.present(view.mixture.columns))
            largest = count.high * float(np.abs(form.evaluate(_sample(whole, form))).max())
            return Interval(-largest, largest, 0.0)
        average = value / rows
        mean = self._mean(view, form, average)
        under, over = sorted(((count.low - rows) * average, (count.high - rows) * average))
        low = value - math.hypot(under, count.high * (average - mean.low))
        high = value + math.hypot(over, count.high * (mean.high - average))
        least, most = _limits(view, form)
        se = math.hypot(count.se * average, rows * mean.se)
        return Interval(max(low, 0) if least >= 0 else low, min(high, 0) if most <= 0 else high, se)

    def _quantile(self, view: View, form: LinearForm, level: float, value: float) -> Interval:
        """The quantiles at the ends of the interval of the share under it (Woodruff, 1952)."""
        if (limits := _limits(view, form))[0] == limits[1]:
            return Interval(value, value, 0.0)
        share = self._probability(view, view.binder.compare(form, "<=", value), level)
        step = min(1.96 * share.se, 0.98 * level, 0.98 * (1 - level))

        rows = self.accuracy.observations * self.share * view.mass()
        far = _FAR * min(1 / rows, level, 1 - level)

        def at(level: float) -> float:
            try:
                return view.statistic(form, min(max(level, far), 1 - far))[0]
            except QueryError:
                # Too far in a tail for a sample to reach: twice as far as its farthest row.
                values = form.evaluate(_sample(view, form))
                return float(2 * (values.max() if level > 0.5 else values.min()) - values.mean())

        low, high = max(at(share.low), limits[0]), min(at(share.high), limits[1])
        return Interval(low, high, (at(level + step) - at(level - step)) * share.se / (2 * step))

    def _column_moments(self, position: int) -> tuple[float, float]:
        if position not in self._moments:
            self._moments[position] = column_moments(self.view.mixture, position)
        return self._moments[position]

    def _shape(self, event: Formula) -> _Shape:
        """Of an event that is no union of boxes, the terms that are."""
        mixture = self.view.mixture
        if oblique := (union := expand(event, mixture.columns)) is None:
            boxed = formulas.every(*filter(formulas.is_boxed, formulas.terms(event)))
            union = expand(boxed, mixture.columns)
        boxes = as_boxes([union or []], mixture.columns)
        owner = np.zeros(boxes.count, int)
        reaches = reach(mixture, boxes, owner, 1)
        if oblique and not formulas.is_boxed(event) and len(list(formulas.tests(event))) == 1:
            return _Shape(reaches, True, 0.0)
        if oblique:
            # Several tests may each be wrong, so every column that they read counts.
            read = formulas.positions(event)
            reaches[0, read] = np.minimum(reaches[0, read], 0.5)
        return _Shape(reaches, oblique, float(self._unnamed(boxes, owner, 1)[0]))

    def _unnamed(self, boxes: Boxes, owner: Ints, count: int) -> Floats:
        """The most mass that each event's pooled labels may have: none is a common label."""
        found, mixture = np.zeros(count), self.view.mixture
        for position, own in boxes.clauses.items():
            if isinstance(own, Choices) and own.share is not None:
                factor, most = mixture.components.factors[position], 1.0
                if isinstance(factor, Categorical) and not mixture.components.rule(position):
                    every = np.arange(len(factor.column.levels))
                    masses = factor.densities(1.0 * every)
                    masses = masses @ mixture.shares()[mixture.components.homes[position]]
                    most = masses[-1] * factor.column.pooled
                    if len(masses) > 1:
                        most = min(most, 2 * float(np.quantile(masses[:-1], 0.1)))
                labels = np.minimum(own.share, 1 - own.share) * mixture.columns[position].pooled
                np.maximum.at(found, owner[own.box], self.share * most * labels)
        return found


def _sample(view: View, form: LinearForm) -> Floats:
    """Evenly spread rows within the view's condition, with the form's columns."""
    within = Conditioned(view.mixture, view.condition)
    if within.rest != formulas.ALWAYS:
        return np.concatenate(within.replicates(form.positions))
    return within.rows(qmc.picks(COLUMN_POINTS, 4), qmc.uniforms(COLUMN_POINTS, 4), form.positions)


def _limits(view: View, form: LinearForm) -> tuple[float, float]:
    """The least and the most that the columns' bounds let a form be."""
    least = most = form.constant
    for position, coefficient in zip(form.positions, form.coefficients, strict=True):
        if coefficient:
            column = view.mixture.columns[position]
            low, high = sorted((coefficient * column.low, coefficient * column.high))
            least, most = least + low, most + high
    return least, most
