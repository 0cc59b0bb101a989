"""Weights for rows that meet some facts and stay nearest to the rows' own: generalised raking.

With caps it is the truncated raking of Deville & Sarndal (1992).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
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
from tdl.known.measures import Product, Scope, by_scope
from tdl.schema.columns import Column

# A row whose weight falls to this part of its own is one that the facts leave no room for.
_VANISHED = 1e-6
_CACHED_TERMS = 1024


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

        return project(bands, tilt)

    def _rows(self, scope: Scope, events: list[Formula]) -> Any:
        """Each event is tested once for each distinct combination of its columns' cells."""
        from scipy import sparse

        kind, points = self._distinct(scope if len(events) > 2 else None)
        holds = lru_cache(_CACHED_TERMS)(lambda term: formulas.holds(term, points))
        inside = []
        for event in events:
            own = np.ones(len(points), bool)
            for term in formulas.terms(event):
                own &= holds(term)
            inside.append(np.flatnonzero(own))
        starts, found = np.cumsum([0, *map(len, inside)]), np.concatenate(inside)
        matrix = sparse.csr_array((np.ones(len(found)), found, starts), (len(events), len(points)))
        return matrix if kind is None else sparse.csc_array(matrix)[:, kind].tocsr()

    def _distinct(self, scope: Scope | None) -> tuple[Ints | None, Floats]:
        """Each row's number among the distinct rows of these columns, and those rows."""
        if scope is None:
            return None, self.values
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
