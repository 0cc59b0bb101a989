"""Each answer's 95% interval for the table's own answer, and its sampling standard error."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdl.accuracy.cases import (
    COLUMN_POINTS,
    Cases,
    GroupCases,
    angle,
    column_moments,
    parts,
    reach,
)
from tdl.accuracy.scales import Accuracy
from tdl.arrays import Bools, Floats, Ints
from tdl.events import formulas
from tdl.events.boxes import Boxes
from tdl.events.conditioning import LEAST_MASS, pins
from tdl.events.formulas import Formula
from tdl.events.polynomials import Form, Polynomial, limits
from tdl.language.queries import Linear, Query
from tdl.model.categorical import Categorical
from tdl.model.clauses import Choices, Ranges
from tdl.query import draws
from tdl.query.forbidden import is_forbidden, possible_boxes
from tdl.query.influence import KnownTotals
from tdl.query.shortcut import Shortcut
from tdl.query.subsets import Subsets
from tdl.query.tails import tail_of
from tdl.query.view import View

NO_ROWS = "the condition is an exact value of a real column, which no rows have"
UNNAMED = "the condition has a label that the model pools with others"
# A group's most extreme row is taken to lie within the quantile that it passes this rarely.
_FAR = 0.02
_ALMOST_ALL = 1 - 1e-12
_DETERMINED = 1e-3


class Interval(NamedTuple):
    """The ends and the standard error, which are NaN where there is a `reason` for none."""

    low: float = math.nan
    high: float = math.nan
    se: float = math.nan
    reason: str | None = None


class _Shape(NamedTuple):
    """What bears on some events' errors, besides their shares.

    That is their `Cases.reach` and `parts`, whether they compare columns, and their pooled
    labels' mass.
    """

    reach: Floats
    parts: Floats
    oblique: bool
    unnamed: Floats


@dataclass(frozen=True, eq=False)
class Judge:
    """Gives intervals for a `view` whose mixture stands for a `share` of the `population`.

    For a batch, they have shape (3, answers): `low`, `high` and `se`.
    """

    view: View
    accuracy: Accuracy
    population: float
    share: float
    _moments: dict[int, tuple[float, float]] = field(default_factory=dict)

    def plain(self, found: Shortcut) -> Floats:
        """Of the queries that the shortcut answered.

        They are NaN for an event that may be certain, which only its formula can tell.
        """
        count, owner, own = len(found.values), found.owner // 2, self._own_shape
        reaches = np.minimum(reach(self.view.mixture, found.boxes, owner, count), own.reach)
        unnamed = self._unnamed(found.boxes, owner, count) + own.unnamed
        pieces = parts(self.view.mixture, found.boxes, found.owner, 2 * count)
        pieces = np.maximum(np.maximum(pieces[::2], pieces[1::2]), own.parts)
        mass = self.share * self.view.mass()
        share = np.nan_to_num(np.where(found.counts, mass * found.joint, found.values))
        base = np.where(found.counts, 1, mass * np.nan_to_num(found.given, nan=1))
        ends = self._shares(share, base, _Shape(reaches, pieces, False, unnamed))
        if not share.all():
            empty = np.flatnonzero((found.owner % 2 == 0) & (share[owner] == 0))
            ends[
                :, (share == 0) & ~self._possible(found.boxes.take(empty), owner[empty], count)
            ] = 0
        ends[:, share > _ALMOST_ALL] = np.nan
        return np.asarray(ends * np.where(found.counts, self.population, 1))

    def parsed(self, query: Query, value: float, error: float) -> Interval:
        """For any query, given the model's answer and the error of its integration."""
        binder, view = self.view.binder, self.view
        condition = binder.event(query.condition) if query.condition else formulas.ALWAYS
        view = view if query.kind == "sum" else view.given(condition)
        if view.mixture is not self.view.mixture or pins(view.condition):
            return Interval(reason=NO_ROWS)
        if isinstance(query.subject, Linear):
            form = binder.polynomial(query.subject)
            subsets = view.subsets.within(condition if query.kind == "sum" else formulas.ALWAYS)
            subsets = subsets.within(form.present(view.mixture.columns))
            if self._shape(subsets).unnamed[0]:
                return Interval(reason=UNNAMED)
            found, levels = np.array([[value], [error]]), np.array([query.level], float)
            if query.kind == "tail_mean":
                ends = self._tail_mean(view, subsets, query, found)[:, 0]
            else:
                ends = self.statistics(query.kind, subsets, form, found, levels)[:, 0]
        else:
            ends = self._event(query, view, value, error)
        return Interval(*ends.tolist())

    def statistics(
        self, kind: str, subsets: Subsets, form: Form, found: Floats, levels: Floats
    ) -> Floats:
        """Of each subset's sum, mean or quantile, `found` with its error. NaN for pooled labels."""
        shape = self._shape(subsets)
        if kind == "quantile":
            ends = self._quantiles(subsets, shape, form, found[0], levels)
        else:
            ends = (self._sums if kind == "sum" else self._means)(subsets, shape, form, found[0])
        ends = self._informed(widened(ends, found), found, kind, subsets, form, levels)
        return np.where(shape.unnamed > 0, np.nan, ends)

    def counts(self, subsets: Subsets) -> Floats:
        """Of the rows in each subset."""
        found = self.share * subsets.masses
        ends = widened(self._sizes(subsets, self._shape(subsets)), found)
        ends = self._informed(ends, found, "count", subsets)
        return np.asarray(self.population * np.clip(ends, 0, 1))

    def shares(self, inner: Subsets, wholes: Subsets) -> Floats:
        """Of each inner subset's share of its whole."""
        bases = np.maximum(wholes.masses[0], LEAST_MASS)
        found = np.minimum(inner.masses / bases, 1)
        ends = widened(self._shares(found[0], self.share * bases, self._shape(inner)), found)
        return self._informed(ends, found, "P", wholes, inner)

    def deviations(self, subsets: Subsets, form: Form, found: Floats) -> Floats:
        """Of each subset's standard deviation, which no check measures.

        It is the mean's half-width times the root of the kurtosis, as long tails are fitted worst.
        """
        shape, kurtosis = self._shape(subsets), np.ones(len(subsets))
        for draw in subsets.sample(form.positions, COLUMN_POINTS):
            values = draw.each(form.evaluate)
            scores = (values - draws.mean(values)[:, None]) / draws.deviation(values)[:, None]
            kurtosis[draw.places] = np.fmax(draws.mean(scores**4), 1)
        width, se = self._mean_errors(subsets, shape, form)
        width, se = width * np.sqrt(kurtosis), se * np.sqrt(kurtosis - 1) / 2
        ends = np.array([np.maximum(found[0] - width, 0), found[0] + width, se])
        return np.where(shape.unnamed > 0, np.nan, widened(ends, found))

    @cached_property
    def _totals(self) -> KnownTotals:
        return KnownTotals(View.of(self.view.mixture), self.accuracy.known)

    @cached_property
    def _own_shape(self) -> _Shape:
        return self._shape(self.view.subsets)

    def _informed(
        self,
        ends: Floats,
        found: Floats,
        kind: str,
        subsets: Subsets,
        subject: Form | Subsets | None = None,
        levels: Floats | None = None,
    ) -> Floats:
        """The intervals, allowing for any known totals. The statistic is as they take it."""
        if not self.accuracy.known:
            return ends
        left, (values, errors) = self._totals.left(kind, subsets, subject, levels), found
        # The facts fix these answers, in the rows and in the model alike.
        fixed = values + _DETERMINED * (ends[:2] - values) + [-errors, errors]
        return np.array([*np.where(left < _DETERMINED, fixed, ends[:2]), left * ends[2]])

    def _shares(self, share: Floats, base: Floats, shape: _Shape) -> Floats:
        """The standard error is a binomial share's."""
        share = np.minimum(share, 1)
        width = self.accuracy.angles(Cases(share, base, shape.reach, shape.parts), shape.oblique)
        low, high = np.sin(np.clip(angle(share) + np.array([-width, width]), 0, np.pi) / 2) ** 2
        # No check can rule out a single stray row.
        one = 1 / (self.accuracy.observations * base)
        low, high = np.minimum(low, 1 - one), np.maximum(high, one)
        low = np.clip(low - shape.unnamed / base, 0, share)
        high = np.clip(high + shape.unnamed / base, share, 1)
        return np.array([low, high, np.sqrt(np.maximum(share * (1 - share) * one, 0))])

    def _event(self, query: Query, view: View, value: float, error: float) -> Floats:
        """Shape (3,), for a `P` or a `count`."""
        assert not isinstance(query.subject, Linear)
        event: Formula = view.binder.event(query.subject)
        given, base, unit = view.condition, self.share * view.mass(), 1.0
        if query.kind == "count":
            event, given, base, unit = (
                formulas.every(given, event),
                formulas.ALWAYS,
                1,
                self.population,
            )
        joint, components = formulas.every(given, event), view.mixture.components
        if not value and is_forbidden(components, joint):
            return np.zeros(3)
        rest = formulas.every(given, formulas.complement(event))
        if value / unit > _ALMOST_ALL and is_forbidden(components, rest):
            return np.array([min(value, unit), unit, 0.0])
        found, inner = np.array([[value], [error]]) / unit, Subsets(view.mixture, event=joint)
        ends = widened(self._shares(found[0], np.array([base]), self._shape(inner)), found)
        ends = self._informed(ends, found, query.kind, Subsets(view.mixture, event=given), inner)
        return np.asarray(unit * np.clip(ends[:, 0], 0, 1))

    def _sizes(self, subsets: Subsets, shape: _Shape) -> Floats:
        """Of each subset's share of the population."""
        share, boxes = self.share * subsets.masses[0], subsets.boxes
        ends = self._shares(share, np.ones(len(share)), shape)
        if not share.all():
            ends[:, (share == 0) & ~self._possible(boxes, boxes.owner, len(share))] = 0
        if len(share) == 1 and share[0] > _ALMOST_ALL and not subsets.filters:
            rest = formulas.complement(subsets.event)
            if not subsets.groups.clauses and is_forbidden(subsets.mixture.components, rest):
                ends[:, 0] = share[0], 1, 0
        return ends

    def _possible(self, boxes: Boxes, owner: Ints, count: int) -> Bools:
        return np.isin(np.arange(count), owner[possible_boxes(self.view.mixture.components, boxes)])

    def _means(self, subsets: Subsets, shape: _Shape, form: Form, values: Floats) -> Floats:
        width, se = self._mean_errors(subsets, shape, form)
        least, most = limits(form, subsets.mixture.columns)
        return np.array([np.maximum(values - width, least), np.minimum(values + width, most), se])

    def _mean_errors(self, subsets: Subsets, shape: _Shape, form: Form) -> tuple[Floats, Floats]:
        """A mean's half-width and standard error.

        The half-widths of a form's columns add up, which is safe however they are related.
        """
        size, total = np.maximum(self.share * subsets.masses[0], 1e-300), np.zeros(len(subsets))
        groups = Cases(size, np.ones(len(size)), shape.reach, shape.parts)
        columns = subsets.mixture.columns
        spread = subsets.deviations(form, COLUMN_POINTS)[0]
        # Rows that cross a group's edge move its mean by their share.
        low, high, _ = self._shares(size, groups.base, shape)
        crossing = (high - low) / size
        for position, slope in _slopes(subsets, form).items():
            if not columns[position].numeric:
                total += crossing * spread
            elif columns[position].low < columns[position].high:
                own, (centre, unit) = Polynomial.column(position), self._column_moments(position)
                present = subsets if form.monomials else subsets.within(own.present(columns))
                shift = np.nan_to_num(np.abs(present.means(own)[0] - centre) / unit)
                alone = form.monomials == own.monomials
                within = spread if alone else present.deviations(own, COLUMN_POINTS)[0]
                cases = GroupCases(
                    groups, np.full(len(size), position), np.nan_to_num(within) / unit, shift
                )
                # No check has a group that compares columns, so its edge is allowed for apart.
                widths = self.accuracy.deviations(cases) + shape.oblique * crossing * (shift + 1)
                total += slope * unit * widths
        return total, spread / np.sqrt(self.accuracy.observations * size)

    def _sums(self, subsets: Subsets, shape: _Shape, form: Form, values: Floats) -> Floats:
        """A count times a mean, whose errors are taken to be independent."""
        rows = self.population * self.share * subsets.masses[0]
        fewest, most_rows, count_se = self.population * self._sizes(subsets, shape)
        average = values / np.where(some := subsets.masses[0] > LEAST_MASS, rows, np.nan)
        mean_low, mean_high, mean_se = self._means(subsets, shape, form, average)
        under, over = np.sort([(fewest - rows) * average, (most_rows - rows) * average], axis=0)
        low = values - np.hypot(under, most_rows * (average - mean_low))
        high = values + np.hypot(over, most_rows * (mean_high - average))
        ends = np.array([low, high, np.hypot(count_se * average, rows * mean_se)])
        if not some.all():
            # The model has no such rows, so any that there are may be as large as any other.
            (draw,) = Subsets(subsets.mixture).sample(form.positions, COLUMN_POINTS)
            largest = np.fmax.reduce(np.abs(draw.each(form.evaluate)), axis=None, initial=0.0)
            ends = np.where(some, ends, np.outer([-largest, largest, 0], most_rows))
        least, most = limits(form, subsets.mixture.columns)
        ends[:2] = np.clip(ends[:2], -math.inf if least < 0 else 0, math.inf if most > 0 else 0)
        return ends

    def _quantiles(
        self, subsets: Subsets, shape: _Shape, form: Form, values: Floats, levels: Floats
    ) -> Floats:
        """The quantiles at the ends of the interval of the share under it (Woodruff, 1952)."""
        mixture, count = subsets.mixture, len(subsets)
        least, most = limits(form, mixture.columns)
        if least == most:
            return np.array([values, values, 0 * values])
        size = np.maximum(self.share * subsets.masses[0], 1e-300)
        low, high, se = self._shares(levels, size, self._under(subsets, shape, form, values))
        step = np.minimum(1.96 * se, 0.98 * np.minimum(levels, 1 - levels))
        far = _FAR * np.minimum(
            1 / (self.accuracy.observations * size), np.minimum(levels, 1 - levels)
        )
        wanted = np.clip([low, high, levels - step, levels + step], far, 1 - far)
        low, high, under, over = (
            subsets.quantiles(form, own)[0] for own in wanted.reshape(4, count)
        )
        return np.array(
            [np.maximum(low, least), np.minimum(high, most), (over - under) * se / (2 * step)]
        )

    def _tail_mean(self, view: View, subsets: Subsets, query: Query, found: Floats) -> Floats:
        """The errors of the quantile and of the mean beyond it are taken to be independent."""
        assert isinstance(query.subject, Linear) and query.level is not None
        form, level, value = view.binder.form(query.subject), query.level, found[0]
        edge, event = tail_of(view, form, level)
        edges, tail = np.array([edge]), subsets.within(event)
        ends = self._quantiles(subsets, self._shape(subsets), form, edges, np.array([level]))
        width, se = np.nan_to_num(self._mean_errors(tail, self._shape(tail), form))
        under, over = np.hypot(ends[:2] - edge, width)
        share = min(level, 1 - level)
        rows = self.accuracy.observations * self.share * subsets.masses[0] * share
        se = np.sqrt(se**2 + (1 - share) * (value - edge) ** 2 / rows)
        least, most = limits(form, subsets.mixture.columns)
        # A tail's mean lies beyond its quantile.
        least, most = (ends[0], most) if level >= 0.5 else (least, ends[1])
        ends = np.array([np.maximum(value - under, least), np.minimum(value + over, most), se])
        levels = np.array([level])
        return self._informed(widened(ends, found), found, "tail_mean", subsets, form, levels)

    def _under(self, subsets: Subsets, shape: _Shape, form: Form, values: Floats) -> _Shape:
        """The shape of the part of each subset where the form is at most its value."""
        terms = [(m, c) for m, c in (form.monomials or {}).items() if m and c]
        if form.monomials is None or sum(len(monomial) for monomial, _ in terms) != 1:
            return shape._replace(oblique=True)
        (((position,), slope),), every = terms, np.arange(len(values))
        edges = np.nan_to_num((values - form.monomials.get((), 0.0)) / slope)
        ends = np.sort([edges, np.full(len(edges), -math.inf * slope)], axis=0)
        under = Boxes(
            len(every), {position: Ranges.covering(subsets.mixture.columns[position], every, *ends)}
        )
        own = reach(subsets.mixture, under, every, len(every))
        return shape._replace(reach=np.minimum(shape.reach, own))

    def _column_moments(self, position: int) -> tuple[float, float]:
        if position not in self._moments:
            self._moments[position] = column_moments(self.view.mixture, position)
        return self._moments[position]

    def _shape(self, subsets: Subsets) -> _Shape:
        boxes, tests = subsets.boxes, subsets.tests
        reaches = reach(subsets.mixture, boxes, boxes.owner, len(subsets))
        if boxes.clauses or tests[1:] or not all(test.plain for test in tests):
            # Several tests may each be wrong, so every column that they read counts.
            read = [position for test in tests for position in test.positions]
            reaches[:, read] = np.minimum(reaches[:, read], 0.5)
        pieces = parts(subsets.mixture, boxes, boxes.owner, len(subsets))
        if any(test.cyclic for test in tests):
            # Its ranges could not be listed, so each row may be in one of its own.
            pieces = np.maximum(pieces, self.accuracy.observations * self.share * subsets.masses[0])
        return _Shape(reaches, pieces, bool(tests), self._unnamed(boxes, boxes.owner, len(subsets)))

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


def widened(ends: Floats, found: Floats) -> Floats:
    """Intervals that also hold each of the (value, error) pairs `found`, with its error."""
    low, high = np.minimum(ends[0], found[0] - found[1]), np.maximum(ends[1], found[0] + found[1])
    return np.array([low, high, ends[2]])


def _slopes(subsets: Subsets, form: Form) -> dict[int, Floats | float]:
    """How fast the form changes with each column: a coefficient, or a root mean square secant."""
    if form.monomials is not None and Polynomial(form.monomials).degree <= 1:
        return {own[0]: abs(c) for own, c in form.monomials.items() if own and c}
    slopes = np.zeros((len(form.positions), len(subsets)))
    for draw in subsets.sample(form.positions, COLUMN_POINTS):
        values, order = (
            draw.each(form.evaluate),
            np.random.default_rng(0).permutation(draw.kept.shape[1]),
        )
        for slope, position in zip(slopes, form.positions, strict=True):
            mixed = draw.rows.copy()
            mixed[:, :, position] = draw.rows[:, order, position]
            rise = draw._replace(rows=mixed).each(form.evaluate) - values
            run = (mixed - draw.rows)[:, :, position] + 0 * rise
            slope[draw.places] = np.nan_to_num(
                np.sqrt(draws.mean(rise**2) / draws.mean(run**2)), posinf=0
            )
    return dict(zip(form.positions, slopes, strict=True))
