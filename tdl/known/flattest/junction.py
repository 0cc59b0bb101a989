"""A junction tree over the columns' cells, made by eliminating one column at a time.

Each column has a bucket: a table over its cells and those of its *separator*, the columns that it
is still joined to when it is eliminated (Dechter, 1999). Every fact lies within one bucket.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.backend import Backend
from tdl.convex.feasibility import Widening
from tdl.convex.problem import Band
from tdl.errors import InfeasibleError
from tdl.events import formulas
from tdl.events.binding import LinearForm
from tdl.events.formulas import Formula
from tdl.known.entropy import MET, Projection, Stacked, project
from tdl.known.flattest.cells import Cells
from tdl.known.measures import Scope, by_scope, indicators
from tdl.model.components import Components
from tdl.model.conditional import Conditional
from tdl.model.mixture import Mixture
from tdl.model.tree import Node
from tdl.schema.columns import Column

# The points that measure how much of a cell is in an event that compares columns.
_POINTS = 256
# The time that one search for a conflict may take.
_SECONDS = 10


def eliminate(scopes: Iterable[Scope], sizes: Sequence[int]) -> list[Scope]:
    """Each bucket's separator and then its column, with parents first.

    The next column to go is the one that joins fewest new pairs, and then has the least table.
    """
    near: dict[int, set[int]] = {position: set() for position in range(len(sizes))}
    for scope in scopes:
        for position in scope:
            near[position] |= set(scope) - {position}

    def cost(position: int) -> tuple[int, int, int]:
        new = sum(len(near[position] - near[other]) - 1 for other in near[position])
        return new, math.prod(sizes[p] for p in (position, *near[position])), -position

    buckets, costs = [], {position: cost(position) for position in near}
    while costs:
        del costs[position := min(costs, key=costs.__getitem__)]
        others = near.pop(position)
        for other in others:
            near[other] = (near[other] | others) - {other, position}
        costs |= {p: cost(p) for p in others.union(*(near[other] for other in others))}
        buckets.append((*sorted(others), position))
    return buckets[::-1]


@dataclass(frozen=True, eq=False)
class Junction:
    """A `Measure` whose variables are the masses of every bucket's cells, end to end."""

    cells: Sequence[Cells]
    buckets: Sequence[Scope]

    @property
    def columns(self) -> list[Column]:
        return [own.column for own in self.cells]

    @cached_property
    def start(self) -> Floats:
        return self.tilt(np.zeros(self.parts[-1].stop))[0]

    @cached_property
    def parts(self) -> list[slice]:
        """Where each bucket lies among the variables."""
        ends = np.cumsum([0, *(math.prod(self._shape(own)) for own in self.buckets)]).tolist()
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    @cached_property
    def parents(self) -> list[tuple[int, Ints]]:
        """For each bucket after the first: its parent, and its separator's cell in each of theirs.

        A bucket with no separator hangs from the first.
        """
        homes = {bucket[-1]: number for number, bucket in enumerate(self.buckets)}
        numbers = [max(map(homes.__getitem__, own[:-1]), default=0) for own in self.buckets[1:]]
        pairs = zip(numbers, self.buckets[1:], strict=True)
        return [(number, self._index(own[:-1], self.buckets[number])) for number, own in pairs]

    def tilt(self, prices: Floats) -> tuple[Floats, float]:
        """The flat density times exp(-prices), by one pass to the root and one back."""
        logs, tables = -prices, list[Floats]()
        for number in reversed(range(len(self.buckets))):
            shares = self.cells[self.buckets[number][-1]].shares
            table = logs[self.parts[number]].reshape(-1, len(shares))
            top = np.nan_to_num(table.max(axis=1), neginf=0)
            table = np.exp(table - top[:, None]) * shares
            sums = table.sum(axis=1)
            tables.append(table / np.where(sums > 0, sums, 1)[:, None])
            with np.errstate(divide="ignore"):
                message = top + np.log(sums)
            if number:
                parent, index = self.parents[number - 1]
                logs[self.parts[parent]] += message[index]
        masses = [tables.pop().ravel()]
        for (parent, index), table in zip(self.parents, reversed(tables), strict=True):
            masses.append((table * np.bincount(index, masses[parent])[:, None]).ravel())
        return np.concatenate(masses), float(message[0])

    def probabilities(self, events: Sequence[Formula]) -> Any:
        from scipy import sparse

        def rows(scope: Scope, own: list[Formula]) -> Any:
            if all(map(formulas.is_boxed, own)):
                points = self._points(scope, [self.cells[p].at(0.5) for p in scope])
                return self._spread(scope, indicators(own, points))
            return self._spread(scope, sparse.csr_array([self._mean(scope, e) for e in own]))

        return by_scope(events, len(self.start), rows)

    def partial_mean(self, form: LinearForm, event: Formula) -> Floats:
        """Each column's term lies in a bucket of its own, so a long sum needs no large table."""
        from scipy import sparse

        total, constant = np.zeros(len(self.start)), form.constant
        for position, coefficient in zip(form.positions, form.coefficients, strict=True):
            scope = tuple(sorted({position, *formulas.positions(event)}))
            # From its least value, so that a column far from zero costs no digits.
            least = self.cells[position].column.low
            terms = self._mean(scope, event, position) - least * self._mean(scope, event)
            total += coefficient * self._spread(scope, sparse.csr_array(terms[None])).toarray()[0]
            constant += coefficient * least
        total += constant * self.probabilities([event]).toarray()[0]
        return np.asarray(total)

    def nearest(self, bands: Sequence[Band]) -> Projection:
        """The masses of the flattest density within the bands."""
        if not bands:
            return Projection(self.start, 0.0, 0.0, 0.0)
        stacked = Stacked.of(bands)
        barred = np.where(stacked.excluded(), np.inf, 0.0)
        return project(stacked, lambda prices: self.tilt(prices + barred))

    def widening(self, bands: Sequence[Band], backend: Backend) -> Widening:
        """A sparse linear programme for HiGHS, since its equations are too many for a backend."""
        from scipy import optimize, sparse

        stacked, sizes = Stacked.of(bands), [len(band.low) for band in bands]
        soft = ~np.repeat([band.firm for band in bands], sizes)
        ends = np.r_[stacked.high, -stacked.low]
        used = np.flatnonzero(np.isfinite(ends))
        sides: Any = sparse.vstack([stacked.matrix, -stacked.matrix])
        sides = sparse.hstack([sides, -1.0 * np.tile(soft, 2)[:, None]], format="csr")[used]
        equal, totals = self._agreement()
        equal = sparse.hstack([equal, sparse.csr_array((len(totals), 1))])
        cost = np.r_[np.zeros(len(self.start)), 1.0]
        # SciPy's stubs know no sparse matrix here.
        found = cast(Any, optimize.linprog)(
            cost, sides, ends[used], equal, totals, options={"time_limit": _SECONDS}
        )
        if not found.success:
            raise InfeasibleError(
                "infeasible: no density meets the facts, and they are too many to say which clash",
                hint="check that the tables agree on the margins that they share",
            )
        amount = found.fun if found.fun > MET / 2 else 0.0
        blame = np.bincount(used % len(soft), np.abs(found.ineqlin.marginals) > 1e-9, len(soft))
        parts = np.split(blame * float(amount > 0), np.cumsum(sizes)[:-1])
        return Widening(amount, found.x[:-1], tuple(parts))

    def _agreement(self) -> tuple[Any, Floats]:
        """The equations that make the buckets' masses those of one distribution."""
        from scipy import sparse

        rows = [self._spread((), sparse.csr_array([[1.0]]), 0)]
        for number, (parent, _) in enumerate(self.parents, start=1):
            scope = self.buckets[number][:-1]
            each = sparse.eye_array(math.prod(self._shape(scope)), format="csr")
            rows.append(self._spread(scope, each, number) - self._spread(scope, each, parent))
        matrix = sparse.vstack(rows, format="csr")
        return matrix, np.eye(1, matrix.shape[0])[0]

    def mixture(self, masses: Floats) -> Mixture:
        """A node for each bucket, between one for its separator and one for its column's cells.

        That keeps every link as small as the bucket.
        """
        factors, rules = zip(*(own.factor(p) for p, own in enumerate(self.cells)), strict=True)
        nodes, numbers = [Node(self.buckets[0])], [0]
        for number, (parent, index) in enumerate(self.parents, start=1):
            own, position = masses[self.parts[number]], self.buckets[number][-1]
            above, cell = np.divmod(np.arange(len(own)), len(self.cells[position]))
            nodes.append(Node((), numbers[parent], _picking(index)))
            numbers.append(len(nodes))
            nodes.append(Node((), len(nodes) - 1, _link(above, np.arange(len(own)), own)))
            nodes.append(Node((position,), len(nodes) - 1, _picking(cell)))
        components = Components(factors, tuple(nodes), tuple(filter(None, rules)))
        return Mixture(components, masses[self.parts[0]])

    def _shape(self, scope: Scope) -> list[int]:
        return [len(self.cells[position]) for position in scope]

    def _index(self, scope: Scope, bucket: Scope) -> Ints:
        """For each cell of a bucket, the cell of these of its columns."""
        index = np.zeros(self._shape(bucket), np.intp)
        axes = np.indices(index.shape, sparse=True)
        for position in scope:
            index = index * len(self.cells[position]) + axes[bucket.index(position)]
        return index.ravel()

    def _spread(self, scope: Scope, matrix: Any, number: int | None = None) -> Any:
        """From functions of the scope's cells to functions of a bucket's, by default the least."""
        from scipy import sparse

        if number is None:
            holders = (n for n, bucket in enumerate(self.buckets) if set(scope) <= set(bucket))
            number = min(holders, key=lambda n: self.parts[n].stop - self.parts[n].start)
        index, part = self._index(scope, self.buckets[number]), self.parts[number]
        places = index, np.arange(part.start, part.stop)
        shape = matrix.shape[1], self.parts[-1].stop
        return matrix @ sparse.csr_array((np.ones(len(index)), places), shape)

    def _points(self, scope: Scope, values: Sequence[Floats]) -> Floats:
        """A row for each cell of the scope, from a value for each cell of each of its columns."""
        points = np.zeros((math.prod(self._shape(scope)), max(scope, default=0) + 1), order="F")
        for position, own in zip(scope, np.meshgrid(*values, indexing="ij"), strict=True):
            points[:, position] = own.ravel()
        return points

    def _mean(self, scope: Scope, event: Formula, position: int | None = None) -> Floats:
        """Over each cell, the mean of an event's indicator, times any column's value."""
        from scipy.stats import qmc

        cells = [self.cells[p] for p in scope]
        if formulas.is_boxed(event) or all(own.single for own in cells if own.groups is None):
            inside = formulas.holds(event, self._points(scope, [own.at(0.5) for own in cells]))
            means = [own.means if own.groups is None else own.at(0) for own in cells]
            return (
                1.0 * inside * (1 if position is None else self._points(scope, means)[:, position])
            )
        total = np.zeros(math.prod(self._shape(scope)))
        for shares in qmc.Sobol(len(scope), rng=np.random.default_rng(0)).random(_POINTS):
            points = self._points(scope, list(map(Cells.at, cells, shares)))
            total += formulas.holds(event, points) * (
                1 if position is None else points[:, position]
            )
        return total / _POINTS


def _picking(outcomes: Ints) -> Conditional:
    return _link(np.arange(len(outcomes)), outcomes, np.ones(len(outcomes)))


def _link(state: Ints, outcome: Ints, mass: Floats) -> Conditional:
    fallback, background, kept = np.zeros(state.max() + 1), np.ones(outcome.max() + 1), mass > 0
    return Conditional.normalised(state[kept], outcome[kept], mass[kept], fallback, background)
