"""The shape in which every source hands over its rows: parts, each read in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import DataError
from tdl.io.cells import Cells

BATCH_ROWS = 100_000
BATCH_CELLS = 2_000_000
PART_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of some columns. `rows` are their numbers in the source, counted from 1.

    `blank` counts the empty rows that were passed over to reach these.
    """

    source: str
    rows: Ints
    cells: dict[str, Cells]
    weights: Floats | None = None
    blank: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def cell(self, name: str, row: int) -> str:
        """A cell's place and content, as the start of a message."""
        return f"{self.source}, row {self.rows[row]}, column {name!r}: {self.cells[name].show(row)}"

    def take(self, rows: Ints) -> "Batch":
        return replace(
            self,
            rows=self.rows[rows],
            cells={name: cells.take(rows) for name, cells in self.cells.items()},
            weights=None if self.weights is None else self.weights[rows],
        )


class Part(Protocol):
    """A run of rows that can be read by itself, any number of times, in any process."""

    @property
    def names(self) -> tuple[str, ...]:
        """Every column's name."""

    @property
    def length(self) -> int | None:
        """The number of rows, if that is known without reading them."""

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The named columns of every row, in order."""


@dataclass(frozen=True)
class Rows:
    """An opened source, with notes on how it was understood."""

    source: str
    parts: Sequence[Part]
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.parts[0].names

    def notes_after(self, blank: int) -> tuple[str, ...]:
        """The notes, once reading has passed over `blank` empty rows."""
        note = f"{self.source}: passed over {blank:,} empty {'row' if blank == 1 else 'rows'}"
        return (*self.notes, note) if blank else self.notes


def batch_rows(columns: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_CELLS // max(1, columns)))


def weighted_batches(part: Part, names: Sequence[str], weight: str | None) -> Iterator[Batch]:
    """A part's batches with their weights, and without the rows of weight zero."""
    if weight is None:
        yield from part.batches(names)
        return
    for batch in part.batches(list(dict.fromkeys([*names, weight]))):
        weights = batch.cells[weight].numbers
        if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
            raise DataError(
                f"{batch.cell(weight, bad[0])} is not a weight",
                hint="every row needs a weight that is a number, and none may be negative",
            )
        weighted = replace(batch, weights=weights)
        yield weighted if weights.all() else weighted.take(np.flatnonzero(weights))
