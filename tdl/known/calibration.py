"""Weights for rows that meet some facts and stay nearest to the rows' own: generalised raking.

With caps it is the truncated raking of Deville & Sarndal (1992).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.convex.backend import Backend
from tdl.convex.feasibility import Widening, least_widening
from tdl.convex.problem import Band, Problem
from tdl.events import formulas
from tdl.events.binding import LinearForm
from tdl.events.formulas import Formula
from tdl.known.entropy import MET, Projection, Stacked, project
from tdl.known.facts import Known
from tdl.known.measures import Product, Scope, by_scope, indicators, scopes
from tdl.schema.columns import Column

# A row whose weight falls to this part of its own is one that the facts leave no room for.
_VANISHED = 1e-6
# Raking ends at this miss, and gives up unless so many sweeps halve it.
_RAKED, _PATIENCE = 1e-9, 6


@dataclass(frozen=True, eq=False)
class OnRows:
    """A `Measure` whose variables are the rows' weights, each `least` to `most` times its start."""

    columns: Sequence[Column]
    values: Floats
    start: Floats
    least: float = 0.0
    most: float = math.inf

    def probabilities(self, events: Sequence[Formula]) -> Any:
        return by_scope(events, len(self.start), self._rows)

    def partial_mean(self, form: LinearForm, event: Formula) -> Floats:
        return Product(form, event).evaluate(self.values)[:, 0]

    def nearest(self, bands: Sequence[Band]) -> Projection:
        """Rows that the facts rule out, even only together, get a weight of exactly 0."""
        whole = Band(self.probabilities([formulas.ALWAYS]), np.ones(1), np.ones(1))
        stacked = Stacked.of([*bands, whole])
        found = self._projected(stacked, excluded := stacked.excluded() & (not self.least))
        vanished = found.weights < _VANISHED * self.start
        if found.violation <= MET and (vanished & ~excluded).any():
            again = self._projected(stacked, vanished)
            return again if again.violation <= MET else found
        return found

    def raked(self, known: Sequence[Known]) -> Projection | None:
        """`nearest` by proportional fitting, which is quicker; or None if it does not serve.

        It takes exact shares of events that are disjoint wherever they read the same columns.
        """
        if self.least or self.most < math.inf or not all(fact.marginal for fact in known):
            return None
        (events, shares), margins = zip(*(fact.share for fact in known), strict=True), []
        for scope, places in scopes(events).items():
            kind, points = self._distinct(scope)
            inside = indicators([events[place] for place in places], points)
            totals = np.array([shares[place] for place in places])
            if inside.sum(axis=0).max() > 1 or (rest := 1 - totals.sum()) < -_RAKED:
                return None
            # Cell 0 has the rows that are in no event.
            cells = (np.arange(1, len(places) + 1) @ inside).astype(np.intp)[kind]
            margins.append((cells, np.r_[rest * (rest > _RAKED), totals]))
        weights, misses = self.start.copy(), [math.inf] * _PATIENCE
        # Where many columns move together, a new order for each sweep takes far fewer of them.
        rng = np.random.default_rng(0)
        while misses[-1] > _RAKED:
            misses.append(0.0)
            for cells, totals in map(margins.__getitem__, rng.permutation(len(margins))):
                found = np.bincount(cells, weights, len(totals))
                misses[-1] = max(misses[-1], np.abs(found - totals).max())
                weights *= (totals / np.where(found > 0, found, 1)).take(cells, mode="clip")
            if not misses[-1] < misses[-1 - _PATIENCE] / 2:
                return None
        logs = np.log(np.where(weights > 0, weights / self.start, 1))
        return Projection(weights, float(weights @ logs), 0.0, misses[-1])

    def widening(self, bands: Sequence[Band], backend: Backend) -> Widening:
        """The least weights are set aside, and the rest are scaled to add to 1."""
        free, held = max(1 - self.least, 1e-12), self.least * self.start
        moved = (
            Band(free * b.matrix, b.low - b.matrix @ held, b.high - b.matrix @ held, b.firm)
            for b in bands
        )
        cap = self.start * max((self.most - self.least) / free, 1)
        problem = Problem(self.start, bands=tuple(moved), cap=cap if self.most < math.inf else None)
        return least_widening(problem, backend)

    def uncapped(self) -> "OnRows":
        return replace(self, least=0.0, most=math.inf)

    def _projected(self, bands: Stacked, excluded: Bools) -> Projection:
        start = np.where(excluded, 0.0, self.start)
        low = math.log(self.least) if self.least else -math.inf
        # No weight can pass 1, and saying so keeps a wild step from overflowing.
        high = math.log(min(self.most, 2 / self.start.min()))

        def tilt(prices: Floats) -> tuple[Floats, float]:
            logs = np.clip(-prices, low, high)
            weights = start * np.exp(logs)
            return weights, float(weights.sum() - 1 - weights @ (logs + prices))

        def curvature(weights: Floats) -> Floats:
            inside = (weights > 1.000001 * self.least * start) & (
                weights / self.most < 0.999999 * start
            )
            return np.asarray(weights * inside)

        return project(bands, tilt, curvature)

    def _rows(self, scope: Scope, events: list[Formula]) -> Any:
        """Each event is tested once for each distinct combination of its columns' cells."""
        if len(events) <= 2:
            return indicators(events, self.values)
        kind, points = self._distinct(scope)
        return indicators(events, points).tocsc()[:, kind].tocsr()

    def _distinct(self, scope: Scope) -> tuple[Ints, Floats]:
        """Each row's number among the distinct rows of these columns, and those rows."""
        kind, count = np.zeros(len(self.start), np.intp), 1
        for position in scope:
            column, cells = self.columns[position], self.values[:, position]
            own = (
                np.unique(cells, return_inverse=True)[1] if column.numeric else column.states(cells)
            )
            kind, count = kind + count * own, count * (int(own.max()) + 1)
            if count > len(kind):
                kind = np.unique(kind, return_inverse=True)[1]
                count = int(kind.max()) + 1
        rows = np.zeros(count, np.intp)
        rows[kind] = np.arange(len(kind))
        return kind, np.asfortranarray(self.values[rows])
