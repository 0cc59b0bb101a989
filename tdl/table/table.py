"""A table that is ready to fit: its columns, a bounded sample, and a way to count every row."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.schema.columns import Column
from tdl.schema.pooling import MOST_LEVELS, keeping
from tdl.table.pooling import named_within, recoded

# From the columns and the positions that are needed: every row that counts, with those cells; the
# rows' shares; and which of the input's rows they are.
Reread = Callable[[Sequence[Column], Collection[int]], tuple[Floats, Floats, Bools]]


class Counter(Protocol):
    """Anything whose sums over batches of rows add up. It must pickle, to reach a cluster."""

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        """The weighted sum of each function over encoded rows, shape (functions,)."""


@dataclass(frozen=True)
class Truth:
    """A generator's own distribution: Gaussians with (components, columns) centres and widths."""

    weights: Floats
    centres: Floats
    widths: Floats


@dataclass(frozen=True, eq=False)
class Table:
    """`values` holds every row in file order, or a sample if `scan` is set.

    `weights` are positive and belong to `values`; rows of weight zero are gone, and in a sample
    each weight also stands for rows that were not drawn. `rows`, `total` and `squares` are the
    number, the summed weight and the summed squared weight of all the rows, and `scan` sums
    counters over them. With `frequencies`, a row's weight is the number of times that it occurs.
    With `domain` there were no rows, and `values` is a uniform sample of the declared columns.
    `reread` is set if the rows of `values` may not be just those of the input.
    """

    columns: tuple[Column, ...]
    values: Floats
    weights: Floats | None
    rows: int
    total: float
    scan: Callable[[Sequence[Counter]], list[Floats]] | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    truth: Truth | None = None
    domain: bool = False
    frequencies: bool = False
    squares: float | None = None
    reread: Reread | None = None

    @property
    def observations(self) -> float:
        """The number of independent observations that the rows stand for.

        It is the sum of frequency weights, Kish's effective size sum(w)^2 / sum(w^2) for any
        other weights, and without weights the number of rows.
        """
        if self.weights is None:
            return float(self.rows)
        if self.frequencies:
            return self.total
        if self.scan and self.squares:
            return self.total**2 / self.squares
        return 1 / float(self.shares @ self.shares)

    @property
    def repeats(self) -> Floats:
        """How many observations each row of `values` is evidence of: 1, or its frequency."""
        if self.weights is None or not self.frequencies:
            return np.ones(len(self.values))
        return self.weights / self.weights.min() if self.scan else self.weights

    @property
    def shares(self) -> Floats:
        """The weight of each row of `values`, adding to 1."""
        weights = np.ones(len(self.values)) if self.weights is None else self.weights
        return np.asarray(weights / weights.sum())

    def means(self, counters: Sequence[Counter]) -> list[Floats]:
        """Each counter's weighted means over every row, in one pass."""
        if self.scan and counters:
            return [total / self.total for total in self.scan(counters)]
        return [counter.totals(self.values, self.weights) / self.total for counter in counters]

    def take(self, index: Ints) -> "Table":
        """The table of just these rows of `values`."""
        weights = None if self.weights is None else self.weights[index]
        total = len(index) if weights is None else float(weights.sum())
        return replace(
            self,
            values=self.values[index],
            weights=weights,
            rows=len(index),
            total=total,
            scan=None,
            reread=None,
            frequencies=self.frequencies and not self.scan,
        )

    def reweighted(self, weights: Floats) -> "Table":
        """The rows of `values` with these weights in place of their own. Zeros drop out."""
        weights = np.asarray(weights, dtype=np.float64)
        if weights.shape != (len(self.values),):
            raise ValueError(f"expected {len(self.values)} weights, not shape {weights.shape}")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("weights must be finite, not negative, and not all zero")
        return replace(self, weights=weights, frequencies=False).take(np.flatnonzero(weights))

    def pooled(self, size: int | None = None, most: int = MOST_LEVELS) -> "Table":
        """The table with its rarest labels pooled, as far as is needed.

        All the names that are left take about `size` compressed bytes, and no category keeps more
        than `most`. Small categories lose theirs last.
        """
        shares = {}
        for position, column in enumerate(self.columns):
            if not column.numeric:
                states, named = column.states(self.values[:, position]), len(column.named_levels)
                shares[position] = np.bincount(states, self.shares, named)[:named].astype(float)
        columns, codes = list(self.columns), {}
        for position, kept in named_within(self.columns, shares, size, most).items():
            columns[position], new = keeping(columns[position], kept)
            if columns[position] is not self.columns[position]:
                codes[position] = new
        if not codes:
            return self
        scan = self.scan and partial(_scan_recoded, self.scan, codes)
        return replace(self, columns=tuple(columns), values=recoded(self.values, codes), scan=scan)


@dataclass(frozen=True, eq=False)
class _Recoded:
    """A counter of rows whose levels are first given new `codes`."""

    counter: Counter
    codes: Mapping[int, Floats]

    def totals(self, values: Floats, weights: Floats | None) -> Floats:
        return self.counter.totals(recoded(values, self.codes), weights)


def _scan_recoded(
    scan: Callable[[Sequence[Counter]], list[Floats]],
    codes: Mapping[int, Floats],
    counters: Sequence[Counter],
) -> list[Floats]:
    return scan([_Recoded(counter, codes) for counter in counters])
