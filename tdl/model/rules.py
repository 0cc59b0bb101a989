"""Rules that every row keeps, as maps from the cells that the factors give to the row's own.

A rule cannot be broken, since a row is made by it. A box of rows is pulled back to disjoint boxes
of latent cells, so masses and densities stay sums of products. No column is in two rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.language.quoting import quote_name
from tdl.model.clauses import Choices
from tdl.model.pieces import Pieces, Spans
from tdl.model.warp import Warp
from tdl.schema.columns import Column

# Sums of decimals that should be equal differ by about this share of their size.
_ROUNDING = 1e-12
# A box is pulled back to more pieces with each pair of an order.
MOST_PAIRS = 6
# A staircase's cells.
_CELLS = 128


class Preimages(NamedTuple):
    """The latent rows that a rule maps to some rows. Line i of `values` gives row `owner[i]`.

    A row has none if it breaks the rule, or if a missing cell leaves more than a few to list.
    """

    owner: Ints
    values: Floats


@dataclass(frozen=True, eq=False)
class Lookup:
    """One column fixes the others, so they take only the (keys, columns) `combinations`.

    The factor at the first position picks a key, and the other positions have no factor.

    Example:
        >>> rule = Lookup((0, 1), (Column("size"), Column("price")), np.array([[1, 5], [2, 8.0]]))
        >>> rule.apply(rows := np.array([[1, np.nan]]))
        >>> rule.texts(), rows.tolist()
        (['size fixes price'], [[2.0, 8.0]])
    """

    positions: tuple[int, ...]
    columns: tuple[Column, ...]
    combinations: Floats

    @cached_property
    def key(self) -> Column:
        """The latent column."""
        return Column(self.columns[0].name, "category", levels=tuple(range(len(self.combinations))))

    @property
    def derived(self) -> tuple[int, ...]:
        """The positions that have no factor."""
        return self.positions[1:]

    def texts(self) -> list[str]:
        """The rule in words, as it is reported and as a spec turns it off."""
        source, *others = (quote_name(column.name) for column in self.columns)
        return [f"{source} fixes {other}" for other in others]

    def fault(self) -> str | None:
        """Why the rule cannot hold on its columns, if it cannot."""
        for column, cells in zip(self.columns, self.combinations.T, strict=True):
            present = cells[~np.isnan(cells)]
            if len(present) < len(cells) and not column.gaps:
                return f"it has a gap, and {column.name!r} has none"
            low, high = (column.low, column.high) if column.numeric else (0, len(column.levels) - 1)
            inside = (low - column.step / 2 <= present) & (present <= high + column.step / 2)
            if not (inside & np.isfinite(present)).all():
                return f"it has a value that {column.name!r} cannot take"
        return None

    def apply(self, values: Floats) -> None:
        """Turn (rows, columns) latent cells into the rows' own, in place."""
        values[:, self.positions] = self.combinations[values[:, self.positions[0]].astype(int)]

    def pulled_back(self, pieces: Pieces) -> Pieces:
        """The disjoint boxes of latent cells that `apply` maps into each of these."""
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

    def preimages(self, values: Floats) -> Preimages:
        """The key of each row whose first cell names one, or a gap if all its cells are missing."""
        cells, sources = values[:, self.positions], self.combinations[:, 0]
        order = np.argsort(sources)
        first, last = (np.searchsorted(sources[order], cells[:, 0], s) for s in ("left", "right"))
        keys, gaps = order[np.minimum(first, len(order) - 1)], np.isnan(cells)
        agrees = ((self.combinations[keys] == cells) | gaps).all(axis=1)
        owner = np.flatnonzero(np.where(gaps[:, 0], gaps.all(axis=1), agrees & (last == first + 1)))
        latent = values[owner]
        latent[:, self.positions[0]] = np.where(gaps[owner, 0], np.nan, keys[owner])
        return Preimages(owner, latent)


@dataclass(frozen=True, eq=False)
class Order:
    """For each of the `pairs` of places in `positions`, the first cell is at most the second.

    The pairs are taken in turn, and two present cells that are out of order change places. So the
    columns share their grid or their atoms, and each one's bounds hold any cell that it may get.

    Example:
        >>> rule = Order((0, 1), (Column("start"), Column("end")), ((0, 1),))
        >>> rule.apply(rows := np.array([[5.0, 2.0], [5.0, np.nan]]))
        >>> rule.texts(), rows.tolist()
        (['start <= end'], [[2.0, 5.0], [5.0, nan]])
    """

    positions: tuple[int, ...]
    columns: tuple[Column, ...]
    pairs: tuple[tuple[int, int], ...]

    derived = ()

    def texts(self) -> list[str]:
        """The rule in words, as it is reported and as a spec turns it off."""
        names = [quote_name(column.name) for column in self.columns]
        return [f"{names[low]} <= {names[high]}" for low, high in self.pairs]

    def fault(self) -> str | None:
        """Why the rule cannot hold on its columns, if it cannot."""
        if not all(0 <= low < high < len(self.positions) for low, high in self.pairs):
            return "each pair must be two of its places, rising"
        if len(self.pairs) > MOST_PAIRS:
            return f"it has more than {MOST_PAIRS} pairs"
        if len({(c.numeric, c.step, c.origin, c.months, c.atoms) for c in self.columns}) > 1:
            return "its columns must share their grid or their atoms"
        pairs = [(self.columns[low], self.columns[high]) for low, high in self.pairs]
        if not all(a.numeric and a.low <= b.low and a.high <= b.high for a, b in pairs):
            return "its columns must be numbers whose bounds are in the same order"
        return None

    def apply(self, values: Floats) -> None:
        """Turn (rows, columns) latent cells into the rows' own, in place."""
        for low, high in self.pairs:
            a, b = values[:, self.positions[low]], values[:, self.positions[high]]
            wrong = a > b
            a[wrong], b[wrong] = b[wrong], a[wrong]

    def pulled_back(self, pieces: Pieces) -> Pieces:
        """The disjoint boxes of latent cells that `apply` maps into each of these."""
        for low, high in reversed(self.pairs):
            if self.positions[low] in pieces.clauses or self.positions[high] in pieces.clauses:
                pieces = self._unsorted(pieces, low, high)
        return pieces

    def preimages(self, values: Floats) -> Preimages:
        """Each arrangement of a row's cells that sorts to it, where all or none are missing."""
        gaps = np.isnan(values[:, self.positions])
        owner = np.flatnonzero(gaps.all(axis=1) | ~gaps.any(axis=1))
        latent = values[owner]
        for position, column in zip(self.positions, self.columns, strict=True):
            latent[:, position] = column.snap(latent[:, position])
        for low, high in reversed(self.pairs):
            pair = [self.positions[low], self.positions[high]]
            a, b = latent[:, pair].T
            kept, swapped = ~(a > b), latent[a < b]
            swapped[:, pair] = swapped[:, pair[::-1]]
            owner, latent = np.r_[owner[kept], owner[a < b]], np.vstack([latent[kept], swapped])
        return Preimages(owner, latent)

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
        with np.errstate(over="ignore"):
            over, under = np.nextafter(top, np.inf), np.nextafter(bottom, -np.inf)
        under[bottom == -np.inf] = np.nan
        parts += [
            (own, Spans.present(a.low, top), Spans.present(bottom, b.high)),
            (own, Spans.present(np.maximum(bottom, over), b.high), Spans.present(a.low, top)),
            (own, Spans.present(bottom, top), Spans.present(a.low, np.minimum(top, under))),
            (own, a.absent(self.columns[low].gaps), b),
            (own, Spans.present(a.low, a.high), b.absent(self.columns[high].gaps)),
        ]
        source, first, second = _joined(parts)
        return pieces.split(source, {self.positions[low]: first, self.positions[high]: second})


@dataclass(frozen=True, eq=False)
class Sum:
    """The third column is the sum of the first two, and has no factor.

    A range of the sum is pulled back to a staircase: within each cell between `cuts`, the first
    column counts as the cell's middle. That is exact if each cell holds one value. If only one
    addend has a step, it is the first.

    Example:
        >>> columns = Column("net"), Column("tax"), Column("gross")
        >>> rule = Sum.of((0, 1, 2), columns, Warp.linear(0.0, 1.0))
        >>> rule.apply(rows := np.array([[5.0, 2.0, np.nan]]))
        >>> rule.texts(), rows.tolist()
        (['net + tax = gross'], [[5.0, 2.0, 7.0]])
    """

    positions: tuple[int, ...]
    columns: tuple[Column, ...]
    cuts: Floats

    @staticmethod
    def of(positions: tuple[int, ...], columns: tuple[Column, ...], warp: Warp) -> "Sum":
        """With a cell for each of the first column's values if they are few.

        Otherwise the cells are even in the scores of that column, whose `warp` this is.
        """
        column, cuts = columns[0], warp.to_values(np.linspace(*warp.usual, _CELLS + 1)[1:-1])
        if column.step:
            first, last = map(float, column.steps_within(*np.array([column.low, column.high])))
            cuts = column.cut(np.arange(first, last) if last - first < _CELLS else np.floor(cuts))
        return Sum(positions, columns, np.unique(cuts))

    @property
    def derived(self) -> tuple[int, ...]:
        """The positions that have no factor."""
        return self.positions[2:]

    @cached_property
    def exact(self) -> bool:
        """Whether the staircase has no error: each cell holds one value, or an addend is fixed."""
        a, b, _ = self.columns
        each = a.step and a.high - a.low < (len(self.cuts) + 0.5) * a.step
        return bool(each) or a.low == a.high or b.low == b.high

    def texts(self) -> list[str]:
        """The rule in words, as it is reported and as a spec turns it off."""
        return ["{} + {} = {}".format(*(quote_name(column.name) for column in self.columns))]

    def fault(self) -> str | None:
        """Why the rule cannot hold on its columns, if it cannot."""
        a, b, total = self.columns
        if not all(column.numeric and not column.months for column in self.columns):
            return "its columns must be numbers"
        if total.step and not a.step == b.step == total.step:
            return "a total with a step needs addends with that step"
        if total.gaps != (a.gaps or b.gaps):
            return "the total must have gaps just if an addend does"
        return None

    def coarser(self) -> "Sum":
        """With half the cells and other edges, which shows how large the staircase's error is."""
        column, cuts = self.columns[0], self.cuts[:-1:2] / 2 + self.cuts[1::2] / 2
        return replace(self, cuts=column.cut(np.floor(column.steps(cuts))) if column.step else cuts)

    def given(self, position: int, column: Column, warp: Warp) -> "Sum":
        """With this constant column for the addend at `position`. `warp` is the first addend's."""
        a, b, total = self.columns
        a, b = (column, b) if position == self.positions[0] else (a, column)
        atoms = tuple(np.unique(np.add.outer(a.atoms, b.atoms)).tolist())
        low, high, gaps = a.low + b.low, a.high + b.high, a.gaps or b.gaps
        total = replace(total, low=low, high=high, atoms=atoms, gaps=gaps)
        return Sum.of(self.positions, (a, b, total), warp)

    def apply(self, values: Floats) -> None:
        """Turn (rows, columns) latent cells into the rows' own, in place."""
        a, b, column = values[:, self.positions[0]], values[:, self.positions[1]], self.columns[2]
        tidy = column.rounded(total := column.snap(a + b))
        values[:, self.positions[2]] = np.where(_adds(a, b, tidy), tidy, total)

    def preimages(self, values: Floats) -> Preimages:
        """Each row itself, where its total says no more than its addends do."""
        a, b, total = values[:, self.positions].T
        owner = np.flatnonzero(np.isnan(total) | _adds(a, b, total))
        return Preimages(owner, values[owner])

    def pulled_back(self, pieces: Pieces, cover: bool = False) -> Pieces:
        """The disjoint boxes of latent cells that `apply` maps into each of these, or nearly.

        With `cover`, the stairs are tall enough to hold every such cell, and so some others.
        """
        if (asked := pieces.clauses.get(self.positions[2])) is None:
            return pieces
        a, b, c = map(pieces.ranges, self.positions)
        free, own = np.setdiff1d(np.arange(len(pieces.owner)), asked.box), asked.box
        gaps = own[c.missing[own]]
        whole = (c.low[own] == -np.inf) & (c.high[own] == np.inf)
        present = [Spans.present(x.low, x.high) for x in (a, b)]
        parts = [
            (free, a.at(free), b.at(free)),
            (gaps, a.at(gaps).absent(self.columns[0].gaps), b.at(gaps)),
            (gaps, present[0].at(gaps), b.at(gaps).absent(self.columns[1].gaps)),
            (own[whole], present[0].at(own[whole]), present[1].at(own[whole])),
        ]
        own = own[~whole & (c.low[own] <= c.high[own])]
        # Where the second addend has one value, such as an atom, the first needs no stairs.
        place, second = b.at(own).between(np.empty(0), self.columns[1])
        own, single = own[place], second.high - second.low <= 1.5 * self.columns[1].step
        point, stairs = np.flatnonzero(single), np.flatnonzero(~single)
        value = _middle(second.at(point), self.columns[1])
        first = _remainder(a.at(own[point]), c.at(own[point]), value, value)
        parts.append((own[point], first, second.at(point)))
        place, first = a.at(own[stairs]).between(self.cuts, self.columns[0])
        own, second = own[stairs[place]], second.at(stairs[place])
        middle = _middle(first, self.columns[0])
        ends = self.columns[0].values_within(first.low, first.high) if cover else (middle, middle)
        parts.append((own, first, _remainder(second, c.at(own), *ends)))
        source, first, second = _joined(parts)
        return pieces.split(source, dict(zip(self.positions, (first, second, None), strict=True)))


def _joined(parts: Sequence[tuple[Ints, Spans, Spans]]) -> tuple[Ints, Spans, Spans]:
    source, first, second = zip(*parts, strict=True)
    first_, second_ = (Spans(*map(np.concatenate, zip(*x, strict=True))) for x in (first, second))
    return np.concatenate(source), first_, second_


def _adds(a: Floats, b: Floats, total: Floats) -> Bools:
    return np.asarray(np.abs(a + b - total) <= _ROUNDING * (np.abs(a) + np.abs(b)))


def _middle(spans: Spans, column: Column) -> Floats:
    """A value that stands for each range: its middle, or its one finite end."""
    low, high = column.values_within(spans.low, spans.high)
    low, high = np.where(np.isfinite(low), low, high), np.where(np.isfinite(high), high, low)
    middle = np.where(np.isfinite(low), low, 0) / 2 + np.where(np.isfinite(high), high, 0) / 2
    return column.grid(np.rint(column.steps(middle))) if column.step else middle


def _remainder(spans: Spans, total: Spans, least: Floats, most: Floats) -> Spans:
    """The part of each range from which some value from `least` to `most` reaches the total's."""
    with np.errstate(invalid="ignore"):
        low, high = np.fmax(total.low - most, -np.inf), np.fmin(total.high - least, np.inf)
        # Only a total that is one value allows for rounding, or `<` would not differ from `<=`.
        slack = _ROUNDING * (np.abs(least) + np.abs(spans.low))
        met = (spans.low == spans.high) & (low == high) & (np.abs(low - spans.low) <= slack)
    return Spans.present(
        np.where(met, spans.low, np.maximum(spans.low, low)),
        np.where(met, spans.high, np.minimum(spans.high, high)),
    )


Rule: TypeAlias = Lookup | Order | Sum
