"""Rules that every row keeps, as maps from the cells that the factors give to the row's own.

A rule cannot be broken, since a row is made by it. A box of rows is pulled back to disjoint boxes
of latent cells, so masses and densities stay sums of products. No column is in two rules.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.language.quoting import quote_name
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.warp import Warp
from tdl.schema.columns import Column

# Sums of decimals that should be equal differ by about this share of their size.
ROUNDING = 1e-12
# A staircase's cells, and the scores within which they lie.
_CELLS, _REACH = 64, 4.5


class Pieces(NamedTuple):
    """Boxes, of which number i is a piece of the box `owner[i]`. Owners never fall."""

    owner: Ints
    clauses: Mapping[int, Clauses]

    def ranges(self, position: int) -> "_Spans":
        """Every box's range on a numeric column; a box without a clause allows anything."""
        count = len(self.owner)
        spans = _Spans(np.full(count, -np.inf), np.full(count, np.inf), np.ones(count, bool))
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

    def split(self, source: Ints, spans: Mapping[int, "_Spans | None"]) -> "Pieces":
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


class _Spans(NamedTuple):
    """Closed ranges, and whether each also allows a missing cell."""

    low: Floats
    high: Floats
    missing: Bools

    def at(self, boxes: Ints) -> "_Spans":
        return _Spans(self.low[boxes], self.high[boxes], self.missing[boxes])

    def absent(self, gaps: bool) -> "_Spans":
        """The missing cell alone, where it is allowed."""
        never = np.full(len(self.low), np.inf)
        return _Spans(never, -never, self.missing & gaps)


def _present(low: Floats, high: Floats) -> _Spans:
    return _Spans(np.where(low < np.inf, low, 1.0), np.where(low < np.inf, high, 0.0), low != low)


def _joined(parts: Sequence[tuple[Ints, _Spans, _Spans]]) -> tuple[Ints, _Spans, _Spans]:
    source, first, second = zip(*parts, strict=True)
    first_, second_ = (_Spans(*map(np.concatenate, zip(*x, strict=True))) for x in (first, second))
    return np.concatenate(source), first_, second_


@dataclass(frozen=True, eq=False)
class Lookup:
    """One column fixes the others, so they take only the (keys, columns) `combinations`.

    The factor at the first position picks a key, and the other positions have no factor.
    """

    positions: tuple[int, ...]
    columns: tuple[Column, ...]
    combinations: Floats

    @property
    def key(self) -> Column:
        """The latent column."""
        return Column(self.columns[0].name, "category", levels=tuple(range(len(self.combinations))))

    @property
    def derived(self) -> tuple[int, ...]:
        return self.positions[1:]

    def texts(self) -> list[str]:
        source, *others = (quote_name(column.name) for column in self.columns)
        return [f"{source} fixes {other}" for other in others]

    def apply(self, values: Floats) -> None:
        values[:, self.positions] = self.combinations[values[:, self.positions[0]].astype(int)]

    def pulled_back(self, pieces: Pieces) -> Pieces:
        clauses = dict(pieces.clauses)
        own = [(j, clauses.pop(p)) for j, p in enumerate(self.positions) if p in clauses]
        if own:
            box = np.unique(np.concatenate([clause.box for _, clause in own]))
            chosen = np.ones((len(box), len(self.combinations)), bool)
            for place, clause in own:
                cells = self.combinations[:, place]
                chosen[np.searchsorted(box, clause.box)] &= clause.holds(cells)
            clauses[self.positions[0]] = Choices(box, chosen, np.zeros(len(box), bool))
        return Pieces(pieces.owner, clauses)


@dataclass(frozen=True, eq=False)
class Order:
    """For each of the `pairs` of places in `positions`, the first cell is at most the second.

    The pairs are taken in turn, and two present cells that are out of order change places.
    """

    positions: tuple[int, ...]
    columns: tuple[Column, ...]
    pairs: tuple[tuple[int, int], ...]

    derived = ()

    def texts(self) -> list[str]:
        names = [quote_name(column.name) for column in self.columns]
        return [f"{names[low]} <= {names[high]}" for low, high in self.pairs]

    def apply(self, values: Floats) -> None:
        for low, high in self.pairs:
            a, b = values[:, self.positions[low]], values[:, self.positions[high]]
            wrong = a > b
            a[wrong], b[wrong] = b[wrong], a[wrong]

    def pulled_back(self, pieces: Pieces) -> Pieces:
        for low, high in reversed(self.pairs):
            if self.positions[low] in pieces.clauses or self.positions[high] in pieces.clauses:
                pieces = self._unsorted(pieces, low, high)
        return pieces

    def _unsorted(self, pieces: Pieces, low: int, high: int) -> Pieces:
        """The least of u and v is in A and the greatest in B if (u, v) is in A x B or B x A.

        That holds once A is cut off at B's top, and B at A's bottom.
        """
        a, b = pieces.ranges(self.positions[low]), pieces.ranges(self.positions[high])
        whole = [(x.low == -np.inf) & (x.high == np.inf) & x.missing for x in (a, b)]
        free, own = np.flatnonzero(whole[0] & whole[1]), np.flatnonzero(~(whole[0] & whole[1]))
        parts = [(free, a.at(free), b.at(free))]
        a, b = a.at(own), b.at(own)
        top, bottom = np.minimum(a.high, b.high), np.maximum(a.low, b.low)
        over, under = np.nextafter(top, np.inf), np.nextafter(bottom, -np.inf)
        under[bottom == -np.inf] = np.nan
        parts += [
            (own, _present(a.low, top), _present(bottom, b.high)),
            (own, _present(np.maximum(bottom, over), b.high), _present(a.low, top)),
            (own, _present(bottom, top), _present(a.low, np.minimum(top, under))),
            (own, a.absent(self.columns[low].gaps), b),
            (own, _present(a.low, a.high), b.absent(self.columns[high].gaps)),
        ]
        source, first, second = _joined(parts)
        return pieces.split(source, {self.positions[low]: first, self.positions[high]: second})


@dataclass(frozen=True, eq=False)
class Sum:
    """The third column is the sum of the first two, and has no factor.

    A range of the sum is pulled back to a staircase: within each cell between `cuts`, the first
    column counts as the cell's middle. That is exact if each cell holds one value.
    """

    positions: tuple[int, ...]
    columns: tuple[Column, ...]
    cuts: Floats

    @staticmethod
    def of(positions: tuple[int, ...], columns: tuple[Column, ...], warp: Warp) -> "Sum":
        """With cells that are even in the scores of the first column, whose `warp` this is."""
        column, (low, high) = columns[0], np.clip(warp.limits, -_REACH, _REACH)
        cuts = warp.to_values(np.linspace(low, high, _CELLS + 1)[1:-1])
        if column.step:
            cuts = column.cut(np.floor(cuts))
        atoms = np.array(column.atoms)
        return Sum(positions, columns, np.unique(np.r_[cuts, atoms, np.nextafter(atoms, -np.inf)]))

    @property
    def derived(self) -> tuple[int, ...]:
        return self.positions[2:]

    def texts(self) -> list[str]:
        return ["{} + {} = {}".format(*(quote_name(column.name) for column in self.columns))]

    def coarser(self) -> "Sum":
        """With half the cells, which shows how large the staircase's error is."""
        return replace(self, cuts=self.cuts[::2])

    def apply(self, values: Floats) -> None:
        total, column = values[:, self.positions[0]] + values[:, self.positions[1]], self.columns[2]
        values[:, self.positions[2]] = column.snap(total)

    def pulled_back(self, pieces: Pieces) -> Pieces:
        if (asked := pieces.clauses.get(self.positions[2])) is None:
            return pieces
        a, b, c = map(pieces.ranges, self.positions)
        free, own = np.setdiff1d(np.arange(len(pieces.owner)), asked.box), asked.box
        gaps = own[c.missing[own]]
        parts = [
            (free, a.at(free), b.at(free)),
            (gaps, a.at(gaps).absent(self.columns[0].gaps), b.at(gaps)),
            (gaps, _present(a.low[gaps], a.high[gaps]), b.at(gaps).absent(self.columns[1].gaps)),
        ]
        own = own[np.all([x.low[own] <= x.high[own] for x in (a, b, c)], axis=0)]
        single = (b.high[own] - b.low[own]) <= 1.5 * self.columns[1].step
        point, own = own[single], own[~single]
        value = _middle(b.at(point), self.columns[1])
        second = _present(b.low[point], b.high[point])
        parts.append((point, _remainder(a.at(point), c.at(point), value), second))
        own, first = self._cells(own, a)
        value = _middle(first, self.columns[0])
        parts.append((own, first, _remainder(b.at(own), c.at(own), value)))
        source, first, second = _joined(parts)
        return pieces.split(source, dict(zip(self.positions, (first, second, None), strict=True)))

    def _cells(self, boxes: Ints, spans: _Spans) -> tuple[Ints, _Spans]:
        """Each box once for every cell that its range meets, and its range within that cell."""
        first, last = np.searchsorted(self.cuts, [spans.low[boxes], spans.high[boxes]])
        sizes = last - first + 1
        boxes = np.repeat(boxes, sizes)
        cell = np.arange(len(boxes)) + np.repeat(first - np.cumsum(sizes) + sizes, sizes)
        low = np.r_[-np.inf, np.nextafter(self.cuts, np.inf)][cell]
        high = np.r_[self.cuts, np.inf][cell]
        return boxes, _present(
            np.maximum(low, spans.low[boxes]), np.minimum(high, spans.high[boxes])
        )


def _middle(spans: _Spans, column: Column) -> Floats:
    """A value that stands for each range: its middle, or its one finite end."""
    low = np.maximum(spans.low, column.low - column.step / 2)
    high = np.minimum(spans.high, column.high + column.step / 2)
    ends = (
        np.where(np.isfinite(low), low, high - column.step),
        np.where(np.isfinite(high), high, low + column.step),
    )
    middle = np.nan_to_num(ends[0] / 2 + ends[1] / 2)
    return column.grid(np.rint(column.steps(middle))) if column.step else middle


def _remainder(spans: _Spans, total: _Spans, value: Floats) -> _Spans:
    """The part of each range in which, with `value` added, a cell lies in the total's range."""
    low, high = total.low - value, total.high - value
    slack = ROUNDING * (np.abs(value) + np.abs(spans.low))
    with np.errstate(invalid="ignore"):
        met = (spans.low == spans.high) & (low - slack <= spans.low) & (spans.low <= high + slack)
    return _present(
        np.where(met, spans.low, np.maximum(spans.low, low)),
        np.where(met, spans.high, np.minimum(spans.high, high)),
    )


Rule: TypeAlias = Lookup | Order | Sum
