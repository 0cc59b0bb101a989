"""A table that is ready to fit: its columns, a bounded sample, and a way to count every row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.schema.columns import Column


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
    """`values` holds every row in file order, or a uniform sample if `scan` is set.

    `weights` are positive and belong to `values`; rows of weight zero are gone. `rows` and
    `total` are the number and the summed weight of all the rows. `scan` sums counters over them.
    With `domain` there were no rows, and `values` is a uniform sample of the declared columns.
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
        values = self.values[index]
        return replace(
            self, values=values, weights=weights, rows=len(index), total=total, scan=None
        )

    def reweighted(self, weights: Floats) -> "Table":
        """The rows of `values` with these weights in place of their own. Zeros drop out."""
        weights = np.asarray(weights, dtype=np.float64)
        if weights.shape != (len(self.values),):
            raise ValueError(f"expected {len(self.values)} weights, not shape {weights.shape}")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("weights must be finite, not negative, and not all zero")
        return replace(self, weights=weights).take(np.flatnonzero(weights))
