"""Boxes that are split into disjoint pieces, as a rule splits them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.model.clauses import Clauses, Ranges
from tdl.schema.columns import Column


class Pieces(NamedTuple):
    """Boxes, of which number i is a piece of the box `owner[i]`.

    Attributes:
        owner: Shape (pieces,), never falling.
        clauses: By column position, with the pieces as their boxes.

    Example:
        >>> positive = Ranges(np.array([1]), np.zeros(1), np.array([np.inf]), np.array([False]))
        >>> Pieces(np.arange(2), {0: positive}).ranges(0).low.tolist()
        [-inf, 0.0]
    """

    owner: Ints
    clauses: Mapping[int, Clauses]

    def ranges(self, position: int) -> "Spans":
        """Every box's range on a numeric column; a box without a clause allows anything."""
        count = len(self.owner)
        spans = Spans(np.full(count, -np.inf), np.full(count, np.inf), np.ones(count, bool))
        if isinstance(own := self.clauses.get(position), Ranges):
            spans.low[own.box], spans.high[own.box] = own.low, own.high
            spans.missing[own.box] = own.missing
        return spans

    def reordered(self, order: Ints) -> "Pieces":
        """The boxes `order`, which may repeat."""
        clauses = {}
        for position, old in self.clauses.items():
            line = np.full(len(self.owner), -1)
            line[old.box] = np.arange(len(old.box))
            box = np.flatnonzero(line[order] >= 0)
            clauses[position] = old.take(line[order[box]], box)
        return Pieces(self.owner[order], clauses)

    def split(self, source: Ints, spans: Mapping[int, "Spans | None"]) -> "Pieces":
        """New boxes: copies of the boxes `source`, with these ranges. Empty ones are dropped."""
        kept = np.ones(len(source), bool)
        for own in filter(None, spans.values()):
            kept &= (own.low <= own.high) | own.missing
        order = np.flatnonzero(kept)
        order = order[np.argsort(source[order], kind="stable")]
        others = {p: own for p, own in self.clauses.items() if p not in spans}
        owner, copied = Pieces(self.owner, others).reordered(source[order])
        clauses = dict(copied)
        for position, new in spans.items():
            if new is not None:
                low, high, missing = new.at(order)
                box = np.flatnonzero((low > -np.inf) | (high < np.inf) | ~missing)
                clauses[position] = Ranges(box, low[box], high[box], missing[box])
        return Pieces(owner, clauses)


class Spans(NamedTuple):
    """Closed ranges, and whether each also allows a missing cell."""

    low: Floats
    high: Floats
    missing: Bools

    @staticmethod
    def present(low: Floats, high: Floats) -> "Spans":
        """Without the missing cell. A range that starts at infinity is empty."""
        some = low < np.inf
        return Spans(np.where(some, low, 1.0), np.where(some, high, 0.0), np.zeros(len(low), bool))

    def at(self, boxes: Ints) -> "Spans":
        """The ranges of these boxes."""
        return Spans(self.low[boxes], self.high[boxes], self.missing[boxes])

    def absent(self, gaps: bool) -> "Spans":
        """The missing cell alone, where it is allowed."""
        never = np.full(len(self.low), np.inf)
        return Spans(never, -never, self.missing & gaps)

    def between(self, cuts: Floats, column: Column) -> tuple[Ints, "Spans"]:
        """Each range's number once for every cell that it meets, and its part of that cell.

        A cell ends at each of the `cuts`, and each of the column's atoms is a cell by itself.
        """
        atoms = np.array(column.atoms)
        cuts = np.unique(np.r_[cuts, atoms, np.nextafter(atoms, -np.inf)])
        low = np.maximum(self.low, column.low - column.step / 2)
        high = np.minimum(self.high, column.high + column.step / 2)
        first, last = np.searchsorted(cuts, [low, high])
        sizes = np.where(low <= high, last - first + 1, 0)
        own = np.repeat(np.arange(len(sizes)), sizes)
        cell = np.arange(len(own)) + np.repeat(first - np.cumsum(sizes) + sizes, sizes)
        starts, ends = np.r_[-np.inf, np.nextafter(cuts, np.inf)], np.r_[cuts, np.inf]
        return own, Spans.present(
            np.maximum(starts[cell], low[own]), np.minimum(ends[cell], high[own])
        )
