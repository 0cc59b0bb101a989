"""Probabilities and partial means as linear functions of some variables, such as weights."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from tdl.arrays import Floats
from tdl.events import formulas, moments
from tdl.events.binding import LinearForm
from tdl.events.events import Events
from tdl.events.expansion import as_boxes, expand
from tdl.events.formulas import Formula
from tdl.events.functions import Functions
from tdl.model.components import Components
from tdl.model.mixture import Mixture
from tdl.plugin.contracts import Basis
from tdl.query.view import View
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

NEGLIGIBLE = 1e-9
# With fewer events than this on the same columns, finding the components that are alike costs
# more than it saves.
_SHARED = 4
_CACHED_TERMS = 1024

Scope = tuple[int, ...]


class Measure(Protocol):
    """A distribution that is linear in its variables."""

    @property
    def columns(self) -> Sequence[Column]:
        """The columns of a row."""

    @property
    def start(self) -> Floats:
        """The variables before any fact is met."""

    def probabilities(self, events: Sequence[Formula]) -> Any:
        """A sparse matrix of shape (events, variables)."""

    def partial_mean(self, form: LinearForm, event: Formula) -> Floats:
        """E[form; the event holds], shape (variables,)."""


def scopes(events: Sequence[Formula]) -> dict[Scope, list[int]]:
    """The places of the events that read each set of columns."""
    groups: defaultdict[Scope, list[int]] = defaultdict(list)
    for place, event in enumerate(events):
        groups[tuple(formulas.positions(event))].append(place)
    return groups


def indicators(events: Sequence[Formula], points: Floats) -> Any:
    """A sparse matrix of shape (events, points)."""
    from scipy import sparse

    holds, inside = lru_cache(_CACHED_TERMS)(lambda term: formulas.holds(term, points)), []
    for event in events:
        own = np.ones(len(points), bool)
        for term in formulas.terms(event):
            own &= holds(term)
        inside.append(np.flatnonzero(own))
    starts, found = np.cumsum([0, *map(len, inside)]), np.concatenate(inside)
    return sparse.csr_array((np.ones(len(found)), found, starts), (len(events), len(points)))


def by_scope(
    events: Sequence[Formula], variables: int, rows: Callable[[Scope, list[Formula]], Any]
) -> Any:
    """The sparse `rows` of each set of events that read the same columns, in the events' order."""
    from scipy import sparse

    groups = scopes(events)
    parts = in_parallel(lambda scope: rows(scope, [events[i] for i in groups[scope]]), groups)
    stacked = sparse.vstack([sparse.csr_array((0, variables)), *parts], format="csr")
    order = np.argsort([place for places in groups.values() for place in places])
    return stacked if (np.diff(order) > 0).all() else stacked[order]


@dataclass(frozen=True, eq=False)
class OnComponents:
    """The variables are a basis's. A component that sits on a row is in few of the events."""

    basis: Basis

    @property
    def columns(self) -> Sequence[Column]:
        return self.basis.components.columns

    @property
    def start(self) -> Floats:
        return self.basis.start

    def probabilities(self, events: Sequence[Formula]) -> Any:
        return by_scope(events, len(self.start), self._rows)

    def partial_mean(self, form: LinearForm, event: Formula) -> Floats:
        return np.asarray(self.basis.per_variable(Product(form, event).expectations)[0])

    def _rows(self, scope: Scope, events: list[Formula]) -> Any:
        from scipy import sparse

        few, label = self.basis.distinct(scope) if len(events) >= _SHARED else (self.basis, None)
        parts = blocks(len(events), 500_000 // len(few.start))
        matrix = sparse.vstack(in_parallel(lambda part: _sparse(events[part], few), parts))
        return matrix if label is None else sparse.csc_array(matrix)[:, label].tocsr()


@dataclass(frozen=True, eq=False)
class AsAsked:
    """One variable, which is 1: a mixture's expectations, as a query finds them."""

    mixture: Mixture

    @property
    def columns(self) -> Sequence[Column]:
        return self.mixture.columns

    @property
    def start(self) -> Floats:
        return np.ones(1)

    def probabilities(self, events: Sequence[Formula]) -> Any:
        from scipy import sparse

        own = _batch(tuple(events), self.mixture.columns)
        return sparse.csr_array(own.integrate(self.mixture)[0][:, None])

    def partial_mean(self, form: LinearForm, event: Formula) -> Floats:
        return np.array(View.of(self.mixture).total(form, event)[:1])


@lru_cache(4)
def _batch(events: tuple[Formula, ...], columns: tuple[Column, ...]) -> Events:
    """The last few are kept, since every step toward some facts asks about the same events."""
    return Events(events, columns)


@dataclass(frozen=True, eq=False)
class Product(Functions):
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


def _sparse(events: Sequence[Formula], basis: Basis) -> Any:
    from scipy import sparse

    matrix = basis.per_variable(Events(events, basis.components.columns).expectations)
    flat, variables = np.flatnonzero(matrix > NEGLIGIBLE), matrix.shape[1]
    starts = np.searchsorted(flat, np.arange(len(matrix) + 1) * variables)
    return sparse.csr_array((matrix.ravel()[flat], flat % variables, starts), matrix.shape)
