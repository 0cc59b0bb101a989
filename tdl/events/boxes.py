"""Conjunctions of one clause a column. Orthants, marginals and most queries are such boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import wording
from tdl.events.digits import SLACK, shortest_edge
from tdl.events.functions import Functions
from tdl.events.sums import Sums, holding
from tdl.model import normal, qmc
from tdl.model.clauses import Clauses, Ranges, intersected
from tdl.model.components import Components
from tdl.model.level_sets import spans
from tdl.model.mixture import Mixture
from tdl.model.pieces import Pieces
from tdl.model.rules import Sum
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

# About how many pieces a box has if it is pulled back to a staircase.
_STAIRS = 32


@dataclass(frozen=True, eq=False)
class Boxes(Functions):
    """The indicators of `count` boxes, whose `clauses` are keyed by column position.

    With `starts`, function f is the union of the disjoint boxes starts[f] to starts[f + 1].

    Example:
        >>> ranges = Ranges.covering(Column("x"), np.arange(2), np.zeros(2), np.array([1.0, 5.0]))
        >>> Boxes(2, {0: ranges}).totals(np.array([[0.5], [3.0], [9.0]]), None).tolist()
        [1.0, 2.0]
    """

    count: int
    clauses: Mapping[int, Clauses]
    starts: Ints | None = None
    anchors: int | None = None
    bounds = (0.0, 1.0)
    indicators = True
    cost = 1 / 20

    @staticmethod
    def joined(batches: Sequence["Boxes"]) -> "Boxes":
        """The functions of several batches, end to end."""
        parts: dict[int, list[Clauses]] = {}
        owners, boxes, functions = [np.empty(0, int)], 0, 0
        for batch in batches:
            for position, own in batch.clauses.items():
                parts.setdefault(position, []).append(own.take(slice(None), own.box + boxes))
            owners.append(batch.owner + functions)
            boxes, functions = boxes + batch.count, functions + len(batch)
        clauses = {position: intersected(*own) for position, own in sorted(parts.items())}
        return Boxes(boxes, clauses).owned(np.concatenate(owners), functions)

    def __len__(self) -> int:
        return self.count if self.starts is None else len(self.starts) - 1

    def needs(self, columns: Sequence[Column]) -> Sequence[int]:
        return sorted(self.clauses)

    def between(self, part: slice) -> "Boxes":
        """These boxes, each as a function by itself."""
        if part == slice(0, self.count):
            return Boxes(self.count, {p: own for p, own in self.clauses.items() if len(own.box)})
        clauses = {}
        for position, column in self.clauses.items():
            first, last = np.searchsorted(column.box, [part.start, part.stop])
            if first < last:
                span = slice(first, last)
                clauses[position] = column.take(span, column.box[span] - part.start)
        return Boxes(part.stop - part.start, clauses)

    def take(self, boxes: Ints) -> "Boxes":
        """These boxes, each as a function by itself."""
        own = Pieces(np.arange(self.count), self.clauses).reordered(boxes).clauses
        return Boxes(len(boxes), {p: clauses for p, clauses in own.items() if len(clauses.box)})

    @cached_property
    def owner(self) -> Ints:
        """The function that each box is a part of."""
        every = np.arange(len(self))
        return every if self.starts is None else np.repeat(every, np.diff(self.starts))

    def owned(self, owner: Ints, count: int) -> "Boxes":
        """These boxes as `count` unions, where box i is of `owner[i]`, which never falls."""
        starts = np.searchsorted(owner, np.arange(count + 1))
        single = count == self.count and np.diff(starts).all()
        return Boxes(self.count, self.clauses, None if single else starts)

    def functions(self, places: Ints) -> "Boxes":
        """These of the unions, which may repeat."""
        if self.starts is None:
            return self.take(places)
        owner, boxes = spans(self.starts[places], self.starts[places + 1])
        return self.take(boxes).owned(owner, len(places))

    def paired(self, other: "Boxes") -> "Boxes":
        """Each box, cut down to the box of `other` that has its number."""
        clauses = dict(self.clauses)
        for position, clause in other.clauses.items():
            own = clauses.get(position)
            clauses[position] = clause if own is None else intersected(own, clause)
        return Boxes(self.count, clauses, self.starts)

    def present(self, positions: Ints) -> "Boxes":
        """Box i, cut down to where the column at `positions[i]` has a value; for -1, all of it."""
        clauses: dict[int, Clauses] = {}
        for position in np.unique(positions[positions >= 0]).tolist():
            endless = np.full(len(box := np.flatnonzero(positions == position)), np.inf)
            clauses[position] = Ranges(box, -endless, endless, box < 0)
        return self.paired(Boxes(self.count, clauses))

    def within(self, other: "Boxes", number: int) -> "Boxes":
        """These boxes, each cut down to one box of `other`."""
        return self.paired(other.take(np.full(self.count, number)))

    def crossed(self, other: "Boxes") -> "Boxes":
        """Function i * len(other) + j is where this one's i and the other's j both hold."""
        for whole, rest in ((other, self), (self, other)):
            if whole.count == len(whole) == 1 and not whole.clauses:
                return rest
        mine, theirs = np.divmod(np.arange(self.count * other.count), max(other.count, 1))
        owner = self.owner[mine] * len(other) + other.owner[theirs]
        order = np.argsort(owner, kind="stable")
        own = self if other.count == 1 else self.take(mine[order])
        boxes, owner = own.paired(other.take(theirs[order])), owner[order]
        if self.clauses.keys() & other.clauses.keys():
            kept, boxes = boxes.inhabited()
            owner = owner[kept]
        return boxes.owned(owner, len(self) * len(other))

    def inhabited(self) -> tuple[Ints, "Boxes"]:
        """The numbers of the boxes that have no empty clause, and those boxes."""
        kept = np.ones(self.count, bool)
        for column in self.clauses.values():
            kept[column.box[column.empty]] = False
        number, clauses = np.cumsum(kept) - 1, {}
        for position, column in self.clauses.items():
            own = np.flatnonzero(kept[column.box])
            clauses[position] = column.take(own, number[column.box[own]])
        return np.flatnonzero(kept), Boxes(int(kept.sum()), clauses)

    def evaluate(self, values: Floats) -> Floats:
        return self.united(holding(self.count, self.clauses, values).view(np.uint8)).T

    def closed_form(self, components: Components) -> Floats:
        matrix = np.empty((self.count, len(components)))

        def fill(part: slice) -> None:
            matrix[part] = self.between(part).masses(components)

        in_parallel(fill, self.runs(components))
        return self.united(matrix)

    def expectations(self, components: Components) -> Floats:
        return self.closed_form(components)

    def integrate(self, mixture: Mixture, points: int = qmc.POINTS) -> tuple[Floats, Floats]:
        def under(components: Components) -> Floats:
            def masses(part: slice) -> Floats:
                matrix = self.between(part).masses(components)
                return np.asarray(np.einsum("bk,k->b", matrix, mixture.weights))

            parts = in_parallel(masses, self.runs(components))
            return np.minimum(self.united(np.concatenate([[], *parts])), 1)

        values = under(mixture.components)
        if rough := mixture.components.coarser(self.clauses):
            return values, np.abs(under(rough) - values)
        return values, np.zeros(len(self))

    def masses(self, components: Components) -> Floats:
        """Shape (boxes, components)."""
        return components.masses(self.count, self.clauses)

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        return self.united(self._sums.totals(values, weights)[: self.count])

    @cached_property
    def _sums(self) -> Sums:
        return Sums(self.clauses, np.full(self.count, -1), {})

    def describe(self, index: int, columns: Sequence[Column]) -> str:
        boxes = [index] if self.starts is None else range(*self.starts[index : index + 2])
        return " or ".join(
            wording.box(self.between(slice(b, b + 1)).clauses, columns) for b in boxes
        )

    def rounded(
        self, index: int, rows: Floats, scales: Floats, columns: Sequence[Column]
    ) -> tuple[Functions, int]:
        if self.starts is not None:
            return self, index
        box = self.between(slice(index, index + 1))
        clauses = dict(box.clauses)
        for position, own in box.clauses.items():
            if isinstance(own, Ranges) and own.low[0] < own.high[0] and not columns[position].step:
                cells, slack = rows[:, position], SLACK * scales[position]
                low = -shortest_edge(-own.low[0], -cells, slack)
                high = shortest_edge(own.high[0], cells, slack)
                clauses[position] = replace(own, low=np.array([low]), high=np.array([high]))
        return replace(box, clauses=clauses), 0

    def united(self, by_box: np.ndarray) -> Floats:
        """Rows for boxes, summed to rows for functions."""
        if self.starts is None:
            return by_box
        sizes = np.diff(self.starts)
        united = np.zeros((len(self), *by_box.shape[1:]))
        united[sizes > 0] = np.add.reduceat(by_box, self.starts[:-1][sizes > 0], axis=0)
        return united

    def runs(self, components: Components, copies: int = 1) -> list[slice]:
        """Runs of boxes whose masses stay in the cache, even with so many `copies` of each.

        A large batch loads the compiled loops.
        """
        states = max(components.states) * copies
        normal.worth_compiling(self.count * states)
        for rule in components.rules:
            if isinstance(rule, Sum) and rule.positions[2] in self.clauses:
                states *= _STAIRS * (1 + len(rule.columns[1].atoms))
        return blocks(self.count, min(max(400_000 // states, 2), 4000))
