"""Conjunctions of one clause a column. Orthants, marginals and most queries are such boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.events import wording
from tdl.events.digits import SLACK, shortest_edge
from tdl.events.functions import Functions, summed
from tdl.model import normal, qmc
from tdl.model.clauses import MISSING, Clauses, Ranges, intersected
from tdl.model.components import Components
from tdl.model.level_sets import spans
from tdl.model.mixture import Mixture
from tdl.model.pieces import Pieces
from tdl.model.rules import Sum
from tdl.schema.columns import Column
from tdl.threads import blocks, in_parallel

# About how many pieces a box has if it is pulled back to a staircase.
_STAIRS = 32
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little")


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
        inside = np.ones((self.count, len(values)), bool)
        for position, column in self.clauses.items():
            inside[column.box] &= column.holds(values[:, position])
        return self.united(inside.view(np.uint8)).T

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
        if not self.clauses or not normal.worth_compiling(self.count * len(values) * self.cost):
            return super().totals(values, weights)
        from tdl.events import counting

        (rank, layout), positions = self._layout, list(self.clauses)

        def count(run: slice) -> Floats:
            total = np.zeros(self.count)
            for rows in blocks(run.stop - run.start, counting.BLOCK_ROWS):
                cells = np.ascontiguousarray(values[run][rows, positions].T, float)
                cells[np.isnan(cells)] = MISSING
                order = np.argsort(cells, axis=1)
                subsets = np.empty((0, 256))
                if weights is not None:
                    padded = np.pad(weights[run][rows], (0, counting.BLOCK_ROWS - cells.shape[1]))
                    subsets = padded.reshape(-1, 8) @ _BITS
                ordered = np.take_along_axis(cells, order, axis=1)
                counting.box_totals(ordered, order, subsets, *layout, total)
            return total

        return self.united(summed(count, len(values), 4 * counting.BLOCK_ROWS)[rank])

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
        return blocks(self.count, int(np.clip(400_000 // states, 2, 4000)))

    @cached_property
    def _layout(self) -> tuple[Ints, tuple[Floats, Ints, Ints, Ints, Ints]]:
        """Each box's place in the order of counting, and the arrays of `counting.box_totals`.

        Boxes of one shape are counted together: they branch alike, and read the same sets.
        """
        shapes = np.zeros((2, self.count))
        edges, clause_of, index_of = [], [], []
        clause_count = edge_count = 0
        for number, column in enumerate(self.clauses.values()):
            clause, edge = column.edges()
            shapes[0, column.box] += np.bincount(clause, minlength=len(column.box)) * 0.3**number
            shapes[1, column.box] += 0.5**number
            distinct, index = np.unique(edge, return_inverse=True)
            edges.append(distinct)
            clause_of.append(clause + clause_count)
            index_of.append(index + edge_count)
            clause_count += len(column.box)
            edge_count += len(distinct)
        rank = np.argsort(np.lexsort(shapes))
        owners = rank[np.concatenate([column.box for column in self.clauses.values()])]
        box_clauses, order = grouped(owners, self.count)
        clause_edges, order = grouped(np.argsort(order)[np.concatenate(clause_of)], clause_count)
        column_edges = np.cumsum([0, *map(len, edges)])
        index = np.concatenate(index_of)[order].astype(np.uint32)
        return rank, (np.concatenate(edges), column_edges, box_clauses, clause_edges, index)


def grouped(owners: Ints, count: int) -> tuple[Ints, Ints]:
    """Where each owner's items start once sorted by owner, and the order that sorts them."""
    starts = np.r_[0, np.cumsum(np.bincount(owners, minlength=count))].astype(np.uint32)
    return starts, np.argsort(owners, kind="stable")
