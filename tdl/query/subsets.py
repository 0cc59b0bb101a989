"""Masses, means and quantiles within a batch of subsets of the rows, such as a panel's groups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events import formulas, moments
from tdl.events.boxes import Boxes
from tdl.events.expansion import boxed_part
from tdl.events.formulas import Formula
from tdl.events.polynomials import Form, Polynomial
from tdl.events.quantiles import quantiles
from tdl.events.sums import holding
from tdl.model.mixture import Mixture
from tdl.model.rules import Order
from tdl.query import draws
from tdl.query.draws import Draw, Filter

EVERYTHING = Boxes(1, {})
# A column that lies this many of its spreads from 0 is centred before it is squared.
_REMOTE = 100


@dataclass(frozen=True, eq=False)
class Subsets:
    """Subset i has the rows of a mixture that are in `groups[i]` and `event`, and pass `filters`.

    Each result has shape (2, subsets): the values, and the errors of their integration. A form's
    columns must be present in every subset, and a subset without mass has NaN for its statistics.

    Example:
        >>> from tdl.model.components import Components
        >>> from tdl.schema.columns import Column
        >>> normal = Components.gaussians([Column("x")], np.zeros((1, 1)), np.ones(1))
        >>> positive = Subsets(Mixture(normal, np.ones(1)), event=formulas.InRange(0, low=0.0))
        >>> positive.means(Polynomial.column(0)).round(3).tolist()
        [[0.798], [0.0]]
    """

    mixture: Mixture
    groups: Boxes = EVERYTHING
    event: Formula = formulas.ALWAYS
    filters: tuple[Filter, ...] = ()

    def __len__(self) -> int:
        return len(self.groups)

    def within(self, event: Formula, filters: Sequence[Filter] = ()) -> "Subsets":
        """The same subsets, narrowed. Asking again gives the same object, with what it knows."""
        if event == formulas.ALWAYS and not filters:
            return self
        if (key := (event, *filters)) not in self._narrowed:
            event, filters = formulas.every(self.event, event), (*self.filters, *filters)
            self._narrowed[key] = replace(self, event=event, filters=filters)
        return self._narrowed[key]

    def split(self, unions: Boxes) -> "Subsets":
        """Subset i * len(unions) + j is the part of subset i that is in union j."""
        finer = replace(self, groups=self.groups.crossed(unions))
        vars(finer).update(_split=self._split)
        return finer

    def take(self, places: Ints) -> "Subsets":
        """Those at these rising places, which keep their masses."""
        if len(places) == len(self):
            return self
        taken = replace(self, groups=self.groups.functions(places))
        vars(taken).update(masses=self.masses[:, places], _split=self._split)
        return taken

    @cached_property
    def boxes(self) -> Boxes:
        """The subsets, but for the `tests`."""
        return self.groups.crossed(self._split[0])

    @property
    def tests(self) -> tuple[Filter, ...]:
        """All that is asked of a row that boxes cannot say."""
        return (*self._split[1], *self.filters)

    def holds(self, place: int, rows: Floats) -> Bools:
        """Which of these encoded rows are in one subset."""
        own = self.boxes.functions(np.array([place]))
        inside = np.asarray(holding(own.count, own.clauses, rows).any(axis=0))
        for test in self.tests:
            inside &= test.holds(rows)
        return inside

    @cached_property
    def masses(self) -> Floats:
        """Each subset's probability."""
        found = np.array(self.boxes.integrate(self.mixture))
        if not self.tests:
            return found
        passing = np.zeros((2, len(self)))
        for draw in self.sample(()):
            passing[:, draw.places] = draws.estimated(draws.mean, 1.0 * draw.kept)
            passing[1, draw.places] += 1 / draw.kept.shape[1]
        return np.array([found[0] * passing[0], found[0] * passing[1] + found[1] * passing[0]])

    def is_exact(self, form: Form, quantile: bool = False) -> bool:
        """Whether the form's mean, or its quantile, is found without sampling."""
        if self.tests or form.monomials is None:
            return False
        if quantile:
            terms = [monomial for monomial, c in form.monomials.items() if monomial and c]
            return sum(map(len, terms)) <= 1
        return moments.has_closed_form(self.mixture.components, Polynomial(form.monomials))

    def means(self, form: Form) -> Floats:
        """Each subset's mean of the form."""
        if not self.is_exact(form):
            return self._sampled(form, lambda values, _: draws.mean(values))
        assert form.monomials is not None
        if (key := tuple(form.monomials.items())) not in self._means:
            self._means[key] = self._exact_means(Polynomial(form.monomials), {})
        return self._means[key]

    def totals(self, form: Form) -> Floats:
        """E[the form; each subset], which is 0 where a subset has no mass."""
        (masses, rough), (means, errors) = self.masses, self.means(form)
        return np.where(masses > 0, [masses * means, masses * errors + rough * np.abs(means)], 0)

    def deviations(self, form: Form, points: int = draws.POINTS) -> Floats:
        """Each subset's standard deviation of the form, from about `points` if it is sampled."""
        varying = Polynomial({**(form.monomials or {}), (): 0})
        if form.monomials is None or not self.is_exact(square := varying * varying):
            return self._sampled(form, lambda values, _: draws.deviation(values), points)
        origins = self._origins(form.positions) if varying.degree == 1 else {}
        first, second = (self._exact_means(own, origins) for own in (varying, square))
        variances = second[0] - first[0] ** 2
        found = np.sqrt(np.where(variances < 1e-13 * second[0], 0, variances))
        # A change of e in every value changes their deviation by e at the most.
        return np.array([found, first[1]])

    def quantiles(self, form: Form, levels: Floats) -> Floats:
        """The least value of the form at which each subset's distribution reaches its level."""
        if not self.is_exact(form, quantile=True):
            return self._sampled(form, lambda values, own: draws.quantile(values, levels[own]))
        assert form.monomials is not None
        found, own = np.full((2, len(self)), np.nan), np.flatnonzero(self.masses[0] > 1e-200)
        found[:, own] = [[form.monomials.get((), 0.0)], [0.0]]
        for (position, *_), slope in ((m, c) for m, c in form.monomials.items() if m and c):
            boxes = self.boxes if len(own) == len(self) else self.boxes.functions(own)
            rough = self.mixture.components.coarser({position, *boxes.clauses})
            mixtures = [self.mixture, *([replace(self.mixture, components=rough)] if rough else [])]
            values, *others = (
                abs(slope) * quantiles(mixture, boxes, position, np.sign(slope), levels[own])
                for mixture in mixtures
            )
            found[:, own] += values, np.abs(others[0] - values) if others else 0 * values
        return found

    def sample(self, needed: Sequence[int], points: int = draws.POINTS) -> Iterator[Draw]:
        """Rows in each subset. A test may pass few of them, so it gets the usual number."""
        points = draws.POINTS if self.tests else points
        return draws.draws(self.mixture, self.boxes, self.tests, needed, points)

    @cached_property
    def _split(self) -> tuple[Boxes, tuple[Filter, ...]]:
        boxes, rest = boxed_part(self.event, self.mixture.columns)
        return boxes, () if rest == formulas.ALWAYS else (Filter.of(rest),)

    @cached_property
    def _narrowed(self) -> dict[tuple[object, ...], "Subsets"]:
        return {}

    @cached_property
    def _means(self) -> dict[tuple[object, ...], Floats]:
        return {}

    def _exact_means(self, polynomial: Polynomial, origins: Mapping[int, float]) -> Floats:
        """Where a rule needs a staircase or slices, the error is the change with half as many."""
        mixture, masses = self.mixture, np.where(self.masses[0] > 0, self.masses[0], np.nan)
        found = moments.polynomial_totals(mixture, self.boxes, polynomial, origins) / masses
        components = mixture.components
        rough = components.coarser(self.boxes.clauses)
        if rough or any(isinstance(components.rule(p), Order) for p in polynomial.positions):
            if rough:
                mixture = replace(mixture, components=rough)
                masses = self.boxes.closed_form(rough) @ mixture.weights
            other = moments.polynomial_totals(mixture, self.boxes, polynomial, origins, stride=2)
            found[1] += np.abs(found[0] - other[0] / np.where(masses > 0, masses, np.inf))
        found[0] += polynomial.monomials.get((), 0.0)
        return np.asarray(found)

    def _origins(self, positions: Sequence[int]) -> dict[int, float]:
        components, found = self.mixture.components, {}
        for position in (p for p in positions if not components.rule(p)):
            factor = components.numeric(position)
            middle = np.median(factor.centres) + np.median(factor.widths) * np.arange(-1, 2)
            low, centre, high = factor.values(middle).tolist()
            if abs(centre) > _REMOTE * (high - low):
                found[position] = centre
        return found

    def _sampled(
        self, form: Form, statistic: Callable[[Floats, Ints], Floats], points: int = draws.POINTS
    ) -> Floats:
        found = np.full((2, len(self)), np.nan)
        for draw in self.sample(form.positions, points):
            found[:, draw.places] = draws.estimated(
                lambda values, own=draw.places: statistic(values, own),  # type: ignore[misc]
                draw.each(form.evaluate),
            )
        return found
